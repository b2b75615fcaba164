"""GGUF files with the tensor types of a fork."""

import re

import pytest
from support.commands import run, saved, strict_json, validated
from support.model_folders import retyped, split

from tensorproof import InvalidFile, reference
from tensorproof.generators.builders.gguf import file_of

NUMBERS = [0, *[156] * 120, 0, 31, 140, 140]
FILE = file_of(*((f"t{index}", "F32", (2, 8)) for index in range(len(NUMBERS))))
REASONS = [
    "120 tensors have the unknown tensor type 156, the first 't1'",
    "1 tensor has the retired tensor type 31: 't122'",
    "2 tensors have the unknown tensor type 140, the first 't123'",
]


@pytest.fixture
def path(tmp_path):
    return saved(tmp_path, retyped(FILE, NUMBERS), "m.gguf")


def test_each_type_is_one_error(path):
    errors = validated(path, "--data")["errors"]
    assert [error["message"] for error in errors] == REASONS
    assert [error["rule"] for error in errors] == [f"gguf.type.id-{number}" for number in (9999, 31, 9999)]
    done = run("dequantize", path.parent, path.with_name("out"))
    assert (done.exit_code, [done.stderr.count(reason) for reason in REASONS]) == (1, [1, 1, 1])


def test_inspect_lists_the_tensors_with_their_types_numbers(path):
    done = run("inspect", path, "--json")
    shown = strict_json(done.stdout)
    assert (done.exit_code, len(done.stderr.splitlines())) == (1, 3)
    assert [tensor.get("type_number", 0) for tensor in shown["tensors"]] == NUMBERS
    assert {(*tensor["shape"], tensor["bytes"]) for tensor in shown["tensors"]} == {(2, 8, 64)}
    assert shown["unknown_types"] == {"type 156": 120, "type 31": 1, "type 140": 2}
    assert "general.architecture" in shown["metadata"]
    for options in ((), ("--markdown",)):
        assert re.search(r"t120 .* type 156 .* \[2, 8\]", run("inspect", path, *options).stdout)


@pytest.mark.parametrize("load", [reference.load_gguf, reference.load_gguf_split])
@pytest.mark.parametrize("size", [None, 1000])
def test_a_strict_reader_blames_the_first_such_tensor(path, load, size):
    path.write_bytes(path.read_bytes()[:size])
    with pytest.raises(InvalidFile) as caught:
        load(path)
    place = FILE.build().fields["tensor[1].type"].start
    assert (caught.value.rule, caught.value.offset) == ("gguf.type.id-9999", place)


@pytest.mark.parametrize("lost", [70, 200, 1000])
def test_a_cut_is_seen_though_its_size_is_unknown(path, lost):
    path.write_bytes(path.read_bytes()[:-lost])
    *types, error = validated(path)["errors"]
    assert (len(types), error["accident"], error["missing_bytes"]) == (3, "cut-off-download", None)
    assert run("inspect", path).exit_code == 1


def test_a_type_is_counted_over_a_whole_split_set(tmp_path):
    first, *_ = split(tmp_path, count=150, type_numbers=[156, 156, 157])
    reasons = [error["message"] for error in validated(tmp_path)["errors"]]
    assert [reason.split(",")[0] for reason in reasons] == [
        "300 tensors have the unknown tensor type 156",
        "150 tensors have the unknown tensor type 157",
    ]
    assert "; ".join(reasons) in run("dequantize", first, tmp_path / "out").stderr
    assert strict_json(run("inspect", first, "--json").stdout)["totals"]["tensors"] == 600
