import gzip
import io
import json
import pickle
import tarfile
import tracemalloc
import zipfile

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.commands import inspected, run, saved, strict_json, validated
from support.helpers import FILE_CASES, bytes_of
from support.platforms import not_on_windows
from support.readers import GGML_NAMES, SIBLINGS

from tensorproof import InvalidFile, Tensor, reference
from tensorproof.generators.builders import gguf as gguf_builder
from tensorproof.generators.builders import safetensors as st_builder
from tensorproof.generators.catalogue import CATALOGUE
from tensorproof.generators.contents import tensor
from tensorproof.generators.loaders.gguf import strategies as gguf_strategies
from tensorproof.generators.loaders.safetensors import strategies as st_strategies
from tensorproof.inspection.disputes import WARNINGS
from tensorproof.reference.dtypes.table import DTYPES, SAFETENSORS_DTYPES
from tensorproof.reference.storage.faults import MAX_FAULTS


def rules(problems):
    return [problem["rule"] for problem in problems]


def archive(kind):
    buffer = io.BytesIO()
    if kind == "zip":
        with zipfile.ZipFile(buffer, "w") as file:
            file.writestr("archive/data.pkl", b"")
    else:
        with tarfile.open(fileobj=buffer, mode="w") as file:
            file.addfile(tarfile.TarInfo("model.gguf"))
    return buffer.getvalue()


def test_every_case_gets_its_verdict(tmp_path):
    for case in (it for it in FILE_CASES if not it.format.suffix):
        sample = next(case.samples())
        verdict = validated(
            saved(tmp_path, sample.data, f"m.{case.extension}"), *["--data"] * ("bool" in case.id)
        )
        rule = SIBLINGS.get(case.rule, case.rule)
        if case.verdict.is_valid:
            assert verdict["errors"] == verdict["warnings"] == [], case.id
        elif case.verdict.is_invalid or rule == "gguf.array.nested-deep":
            assert rule in rules(verdict["errors"]) or (sample.label and verdict["errors"]), case.id
        else:
            assert (verdict["errors"], rule in rules(verdict["warnings"])) == ([], True), case.id


def test_warnings_are_for_disputed_rules_alone():
    assert {CATALOGUE[rule].verdict for rule in WARNINGS if rule in CATALOGUE} == {"either"}


@settings(max_examples=60)
@given(st.data())
def test_a_mutated_file_is_valid_only_if_the_strict_reader_or_a_warning_says_so(tmp_path_factory, data):
    damaged = data.draw(st_strategies.mutated(SAFETENSORS_DTYPES) | gguf_strategies.mutated(GGML_NAMES))
    is_gguf = damaged.twin.startswith(b"GGUF")
    path = saved(tmp_path_factory.getbasetemp(), damaged.data, "m.gguf" if is_gguf else "m.safetensors")
    verdict, refusal = validated(path), None
    try:
        (reference.load_gguf if is_gguf else reference.load_safetensors)(path)
    except InvalidFile as error:
        refusal = error.rule
    assert refusal in rules(verdict["errors"] + verdict["warnings"]) if refusal else verdict["valid"]


def test_each_fault_of_a_safetensors_file_is_given_with_its_offset(tmp_path):
    file = st_builder.named("a", "b", "c").with_field("a", "dtype", '"F33"').with_field("b", "shape", "[4]")
    image = file.build()
    errors = validated(saved(tmp_path, image[:-1]))["errors"]
    assert [(it["rule"], it["offset"]) for it in errors] == [
        ("st.dtype.unknown", image.index(b'"a"')),
        ("st.shape.too-large", image.index(b'"b"')),
        ("st.file.cut-one-byte", len(image) - 1),
    ]


def test_each_fault_of_a_gguf_file_is_given_with_its_offset(tmp_path):
    file = gguf_builder.file_of(*((name, "F32", (8,)) for name in "abcd")).with_keys(
        gguf_builder.ARCHITECTURE
    )
    image = file.build()
    data = image.derive(image.patch("tensor[0].type", 31)).patch("tensor[1].offset", 36)[:-1]
    assert [(it["rule"], it["offset"]) for it in validated(saved(tmp_path, data))["errors"]] == [
        ("gguf.key.duplicate", image.fields["key[1].length"].start),
        ("gguf.type.id-31", image.fields["tensor[0].type"].start),
        ("gguf.offset.unaligned", image.fields["tensor[1].offset"].start),
        ("gguf.cut.one-byte", len(data)),
    ]


def test_the_list_of_errors_has_an_end(tmp_path):
    data = st_builder.named(*map(str, range(500))).build().replace(b"F32", b"F33")
    assert len(validated(saved(tmp_path, data))["errors"]) == MAX_FAULTS


@pytest.mark.parametrize("name", ["m.safetensors", "m.gguf", "model.safetensors.index.json"])
@pytest.mark.parametrize(
    ("accident", "word", "data"),
    [
        (
            "git-lfs-pointer",
            "1,234",
            b"version https://git-lfs.github.com/spec/v1\r\noid sha256:0\r\nsize 1234\r\n",
        ),
        ("git-annex-pointer", "annex", b"/annex/objects/SHA256E-s1--00.gguf\n"),
        ("html-page", "HTML", b"\xef\xbb\xbf\n <!doctype html><title>404</title>"),
        ("html-page", "HTML", b"<HTML>\r\n<head><title>502 Bad Gateway</title>"),
        ("server-error", "AccessDenied", b'<?xml version="1.0"?>\n<Error><Code>AccessDenied</Code></Error>'),
        ("text", "Entry not found", b"Entry not found"),
        ("pickle", "pickle", pickle.dumps({"w": 1}, protocol=0)),
        ("pickle", "pickle", pickle.dumps(0x1950A86A20F9469CFC6C, protocol=2)),
        ("pickle", "pickle", pickle.dumps({"w": 1}, protocol=5)),
        ("zip-archive", "zip", archive("zip")),
        ("tar-archive", "tar", archive("tar")),
        ("compressed", "compressed", gzip.compress(b"GGUF", mtime=0)),
        ("zero-filled", "zeros", bytes(5000)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_accidents_are_named(tmp_path, name, accident, word, data):
    (error,) = validated(saved(tmp_path, data, name))["errors"]
    assert (error["accident"], word in error["message"]) == (accident, True)


@pytest.mark.parametrize("builder", [st_builder, gguf_builder])
def test_a_cut_at_any_byte_is_a_cut_off_download(tmp_path, builder):
    image = builder.two_tensors().build()
    for size in range(len(image)):
        name = "m.gguf" if builder is gguf_builder else "m.safetensors"
        (error,) = validated(saved(tmp_path, image[:size], name))["errors"]
        assert error["accident"] == "cut-off-download", size
        is_known = size >= image.fields["padding" if builder is gguf_builder else "data"].start
        assert error["missing_bytes"] == (len(image) - size if is_known else None)


def test_a_header_length_that_looks_like_a_pickle_is_none(tmp_path):
    image = st_builder.two_tensors().build(lambda text: text.ljust(0x280))
    assert (image[:2], validated(saved(tmp_path, image))["valid"]) == (b"\x80\x02", True)
    assert validated(saved(tmp_path, image[:50]))["errors"][0]["accident"] == "cut-off-download"


def test_the_other_formats_extension_is_a_warning(tmp_path):
    verdict = validated(saved(tmp_path, bytes_of("gguf.basic"), "m.safetensors"))
    assert (verdict["valid"], verdict["format"], rules(verdict["warnings"])) == (
        True,
        "gguf",
        ["file.extension"],
    )


def write_shards(folder, count=4):
    names = [f"model-{index + 1:05}-of-{count:05}.safetensors" for index in range(count)]
    for index, name in enumerate(names):
        saved(folder, st_builder.named(f"t{index}").build(), name)
    index = {
        "metadata": {"total_size": 12 * count},
        "weight_map": {f"t{at}": it for at, it in enumerate(names)},
    }
    saved(folder, json.dumps(index).encode(), "model.safetensors.index.json")
    return [folder / name for name in names]


def write_split(folder, count=4):
    paths = [folder / f"m-{index + 1:05}-of-{count:05}.gguf" for index in range(count)]
    for index, path in enumerate(paths):
        keys = {"split.no": np.uint16(index), "split.count": np.uint16(count)}
        reference.save_gguf(
            path, {f"t{index}": np.ones(8, "f4")}, {**keys, "split.tensors.count": np.int32(count)}
        )
    return paths


@pytest.mark.parametrize("write", [write_shards, write_split])
def test_every_bad_member_of_a_set_is_named(tmp_path, write):
    paths = write(tmp_path)
    assert validated(tmp_path)["errors"] == validated(tmp_path)["warnings"] == []
    assert [it["file"] for it in inspected(tmp_path)["tensors"]] == list(map(str, paths))
    paths[1].unlink()
    paths[2].write_bytes(paths[2].read_bytes()[:-7])
    paths[3].write_text("version https://git-lfs.github.com/spec/v1\n")
    errors = validated(tmp_path)["errors"]
    assert [(it["accident"], it["missing_bytes"]) for it in errors] == [
        ("missing-shard", None),
        ("cut-off-download", 7),
        ("git-lfs-pointer", None),
    ]
    lines = run("validate", tmp_path).stdout.splitlines()[1:]
    assert [path.name in line for path, line in zip(paths[1:], lines, strict=True)] == [True] * 3


def test_without_an_index_the_numbers_show_a_missing_shard(tmp_path):
    paths = write_shards(tmp_path)
    (tmp_path / "model.safetensors.index.json").unlink()
    assert (validated(tmp_path)["valid"], rules(validated(tmp_path)["warnings"])) == (
        True,
        ["shard.no-index"],
    )
    paths[-1].unlink()
    assert paths[-1].name in validated(tmp_path)["errors"][0]["message"]


def test_a_glob_of_parts_is_one_model(tmp_path):
    done = run("validate", *write_split(tmp_path))
    assert done.stdout == f"{tmp_path / 'm-00001-of-00004.gguf'}: valid gguf, 4 tensors in 4 files\n"


@not_on_windows("no name has a control character there")
def test_every_path_is_tried_and_the_worst_sets_the_exit_code(tmp_path):
    good, bad = saved(tmp_path, bytes_of("st.basic"), "good"), saved(tmp_path, b"", "bad\x1b")
    assert [run("validate", *paths).exit_code for paths in ([good], [bad, good], [])] == [0, 1, 2]
    done = run("validate", tmp_path / "absent", bad, good, "--json")
    report = strict_json(done.stdout)
    assert (done.exit_code, [it["valid"] for it in report["models"]]) == (2, [False, True])
    assert (report["valid"], len(report["unreadable"]), "No such file" in done.stderr) == (False, 1, True)
    assert "bad\\x1b: INVALID, 1 error" in run("validate", bad).stdout


def data_errors(tmp_path, stored, **others):
    save = reference.save_gguf if DTYPES[stored.dtype].is_block else reference.save_safetensors
    save(tmp_path / "m", {"w": stored, **others}, {})
    assert validated(tmp_path / "m")["valid"]
    start = next(it["offset"] for it in inspected(tmp_path / "m")["tensors"] if it["name"] == "w")
    return [
        (it["rule"], it["offset"] - start, it["message"])
        for it in validated(tmp_path / "m", "--data")["errors"]
    ]


@pytest.mark.parametrize(
    "dtype", [it for it in DTYPES.values() if it.floats and it.bits in (8, 16)], ids=lambda it: it.name
)
def test_data_counts_the_special_codes_as_ml_dtypes_does(tmp_path, dtype):
    codes = np.arange(2**dtype.bits, dtype=f"<u{dtype.bits // 8}")
    with np.errstate(invalid="ignore"):
        values = codes.view(getattr(ml_dtypes, dtype.array, dtype.array)).astype("f4")
    marks = {"data.nan": np.isnan(values), "data.infinite": np.isinf(values)}
    found = data_errors(tmp_path, Tensor(dtype.name, codes.shape, codes))
    assert [(rule, offset, int(text.split()[2].replace(",", ""))) for rule, offset, text in found] == [
        (rule, it.argmax() * codes.itemsize, it.sum()) for rule, it in marks.items() if it.any()
    ]


@pytest.mark.parametrize(("dtype", "word", "place"), [("F32", "f4", 0), ("F64", "f8", 0), ("C64", "f4", 1)])
def test_data_finds_one_value_far_into_a_tensor_in_little_memory(tmp_path, dtype, word, place):
    values = np.ones(2**24 // int(word[1]), word)
    values[3 * 2**19 + place] = -np.inf
    stored = Tensor(dtype, (2**27 // DTYPES[dtype].bits,), values)
    assert [it[:2] for it in data_errors(tmp_path, stored)] == [
        ("data.infinite", (3 * 2**19 + place) * values.itemsize)
    ]
    tracemalloc.start()
    validated(tmp_path / "m", "--data")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < values.nbytes / 2


@pytest.mark.parametrize("dtype", [it for it in DTYPES.values() if it.is_block], ids=lambda it: it.name)
def test_data_finds_a_nan_scale_in_every_block_type(tmp_path, dtype):
    good = tensor(dtype.name, (4, dtype.elements), "")
    assert data_errors(tmp_path, good) == []
    size = dtype.bits // 8
    bad = Tensor(dtype.name, good.shape, good.data[: 2 * size] + b"\xff" * size + good.data[3 * size :])
    ((rule, offset, message),) = data_errors(tmp_path, bad)
    assert (rule, offset // size, message.endswith("block 2")) == ("data.nan-scale", 2, True)


def test_data_reads_big_endian_values_and_scales(tmp_path):
    # Swapped, the first value would be a NaN and the others would be ordinary.
    halves = Tensor("F16", (2,), np.array([0x007E, 0x7C00], "<u2").tobytes())
    block = Tensor("Q8_0", (32,), b"\x00\x7c" + bytes(32))
    data = gguf_builder.GgufFile([("h", halves), ("q", block)], byteorder="big").build()
    assert rules(validated(saved(tmp_path, data), "--data")["errors"]) == [
        "data.infinite",
        "data.infinite-scale",
    ]


def test_data_knows_packed_checkpoints(tmp_path):
    ones = Tensor("U8", (2,), b"\xff\xff")
    state = {"w.quant_state.bitsandbytes__nf4": ones}
    assert data_errors(tmp_path, Tensor("BF16", (1,), b"\xff\xff"), **state) == []
    ((rule, _, message),) = data_errors(tmp_path, ones, up_blocks=ones, up_scales=ones, other_scales=ones)
    assert (rule, message.startswith("'up_scales'")) == ("data.nan", True)


def test_strings_that_only_together_are_utf8_are_still_disputed(tmp_path):
    data = gguf_builder.with_value("string", ["a" * 0xC3, "x\udcc3", "\udca9", "\u00e9"])
    (warning,) = validated(saved(tmp_path, data))["warnings"]
    assert (warning["rule"], warning["offset"]) == ("gguf.string.bad-utf8", data.index(b"x\xc3") + 1)


def test_data_passes_over_a_tensor_that_lies_beyond_any_file(tmp_path):
    assert rules(validated(saved(tmp_path, bytes_of("gguf.offset.wrap")), "--data")["errors"]) == [
        "gguf.offset.wrap"
    ]
