"""What a loading program may write in index.json."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from tensorproof import Tensor
from tensorproof.conformance.arrays.snapshot import Foreign, odd_fields, split_result, take_snapshot
from tensorproof.conformance.core.replies import ContractError
from tensorproof.conformance.subjects.programs.output import read_index

ENTRY = {"dtype": "F32", "shape": [2]}


def snapshot(index, **options):
    with (folder := TemporaryDirectory()):
        Path(folder.name, "index.json").write_text(index if isinstance(index, str) else json.dumps(index))
        return take_snapshot(*split_result(read_index(folder)), **options)


def test_a_list_keeps_repeats_numbers_and_offsets():
    first = {"name": "a", "dtype": 12, "shape": [256], "offset": {"$int": str(2**63 + 1)}}
    second = {"name": "a", "dtype": 30.0, "shape": [], "relative_offset": 0, "offset": None}
    got = snapshot({"tensors": [first, second], "metadata": [["k", 1], ["k", {"$int": "2"}]]}, is_gguf=True)
    assert got.all_tensors == [
        ("a", Tensor("Q4_K", (256,), None, offset=2**63 + 1)),
        ("a", Tensor("BF16", (), None, relative_offset=0)),
    ]
    assert got.all_metadata == [("k", 1), ("k", 2)]


def test_an_object_keeps_repeats_too():
    entry = json.dumps(ENTRY)
    got = snapshot(f'{{"tensors": {{"a": {entry}, "\\u0061": {entry}}}, "metadata": {{"k": 1, "k": 2}}}}')
    assert (got.names, got.all_metadata) == (["a", "a"], [("k", 1), ("k", 2)])


@pytest.mark.parametrize(
    ("index", "words"),
    [
        ({"tensors": [ENTRY]}, 'entry 0 of "tensors" must be an object whose "name"'),
        ({"tensors": [["a", ENTRY]]}, 'entry 0 of "tensors"'),
        ({"tensors": 3}, "it must be an object like"),
        ({"tensors": [], "metadata": ["k"]}, r"holds 'k', which is no \(name, value\) pair"),
        ({"tensors": [], "metadata": "k"}, "the metadata in index.json is a str"),
        ({"tensors": {"a": {}}}, "needs a dtype, a shape"),
        ({"tensors": {"a": {"shape": []}}}, "needs a dtype, a shape"),
        ({"tensors": {"a": ENTRY | {"dtype": True}}}, "the dtype is a bool"),
        ({"tensors": {"a": ENTRY | {"dtype": 1.5}}}, "the dtype is a float"),
        ({"tensors": {"a": ENTRY | {"offset": "96"}}}, "the offset is '96', not a whole number"),
        ({"tensors": {"a": ENTRY | {"relative_offset": [0, 8]}}}, r"the relative_offset is \[0, 8\]"),
        ("[" * 100_000, "index.json cannot be read"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_mistake_is_named(index, words):
    with pytest.raises(ContractError, match=words):
        snapshot(index, is_gguf=True)


@pytest.mark.parametrize(
    "entry", [ENTRY | {"dtype": {"F32": None}}, {"shape": [2]}, ["F32", [2], [0, 8]], None]
)
def test_what_a_disputed_file_supplied_is_kept_for_the_judge(entry):
    got = snapshot({"tensors": {"a": entry, "b": ENTRY}}, keeps_odd=True)
    assert isinstance(got.tensors["a"].dtype, Foreign)
    assert not odd_fields(got.tensors["b"])


def test_deep_nesting_costs_only_its_own_value():
    deep = "[" * 50_000 + '"]\\""' + "]" * 50_000
    got = snapshot(f'{{"metadata": {{"[": "[", "deep": {deep}, "last": [[1]]}}, "tensors": []}}')
    assert (got.metadata["["], got.metadata["last"]) == ("[", [[1]])
    assert "nested too deeply" in str(got.metadata["deep"])
