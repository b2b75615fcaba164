import mmap
import os
import pickle
import tracemalloc

import gguf
import numpy as np
import pytest
import safetensors
import safetensors.numpy
from hypothesis import given
from support.helpers import FILE_CASES, bytes_of
from support.platforms import not_on_windows
from support.readers import GGML_NAMES, SIBLINGS

from tensorproof import InvalidFile, reference
from tensorproof.generators.builders import gguf as gguf_builder
from tensorproof.generators.builders.safetensors import two_tensors
from tensorproof.generators.cases import GGUF, Verdict
from tensorproof.generators.catalogue import CATALOGUE
from tensorproof.generators.loaders.gguf import strategies as gguf_strategies
from tensorproof.generators.loaders.safetensors import strategies as st_strategies
from tensorproof.reference.dtypes.table import SAFETENSORS_DTYPES
from tensorproof.reference.gguf.reader import read_gguf
from tensorproof.reference.safetensors.reader import read_safetensors


def read(case, data):
    return (read_gguf if case.format is GGUF else read_safetensors)(memoryview(data))


def contents(checkpoint):
    tensors = {name: (it.dtype, tuple(it.shape), bytes(it.data)) for name, it in checkpoint.tensors.items()}
    return tensors, {key: repr(value) for key, value in checkpoint.metadata.items()}


def cases(*verdicts):
    return pytest.mark.parametrize(
        "case",
        [it for it in FILE_CASES if it.verdict in verdicts and not it.format.suffix and not it.is_real_size],
        ids=lambda it: it.id,
    )


@cases(Verdict.ACCEPT, Verdict.OPTIONAL)
def test_valid_files_are_read_as_built(case):
    for sample in case.samples():
        reading = read(case, sample.data)
        assert contents(reading.checkpoint) == contents(sample.expected)
        assert not reading.disputed


@cases(Verdict.REJECT, Verdict.STRICT)
def test_bad_files_name_their_rule_and_allocate_nothing_they_claim(case):
    for sample in case.samples():
        tracemalloc.start()
        with pytest.raises(InvalidFile) as caught:
            read(case, sample.data)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 2**18 + 50 * len(sample.data)
        assert 0 <= caught.value.offset <= len(sample.data)
        assert caught.value.rule in (CATALOGUE if sample.label else [SIBLINGS.get(case.rule, case.rule)])


@cases(Verdict.EITHER)
def test_disputed_files_are_noted_or_refused_under_their_rule(case):
    try:
        rules = read(case, bytes_of(case.id)).disputed
    except InvalidFile as error:
        rules = [error.rule]
    # Only the data shows odd BOOL bytes, and the readers never touch the data.
    assert SIBLINGS.get(case.rule, case.rule) in rules or case.rule == "st.value.bool-other"


@pytest.mark.parametrize(
    ("case_id", "field"),
    [
        ("gguf.version.4", "version"),
        ("gguf.count.keys-max", "key count"),
        ("gguf.key.len-max", "key[0].length"),
        ("gguf.type.id-31", "tensor[1].type"),
        ("gguf.offset.wrap", "tensor[1].offset"),
        ("gguf.dims.negative", "tensor[1].extent[0]"),
        ("st.shape.too-large/last", "member[1].name"),
        ("st.len.max", "length"),
    ],
)
def test_offsets_point_at_the_field(case_id, field):
    case = CATALOGUE[case_id]
    with pytest.raises(InvalidFile) as caught:
        read(case, bytes_of(case_id))
    assert caught.value.offset == bytes_of(case.twin).fields[field].start


def test_offsets_count_bytes_not_characters():
    image = two_tensors({"\u91cd": "\U0001f9ee"}).with_field("b", "shape", "[5]").build()
    with pytest.raises(InvalidFile) as caught:
        read_safetensors(memoryview(image))
    assert caught.value.offset == image.index(b'"b"')


@pytest.mark.parametrize(
    "text", ["[NaN]", "[" + "9" * 5000 + "]", "[1" + ",1" * 300 + "]", '"' + '\\"' * 200_000]
)
def test_outlandish_json_is_refused(text):
    with pytest.raises(InvalidFile):
        read_safetensors(memoryview(two_tensors().with_field("a", "shape", text).build()))


@pytest.mark.parametrize("piece", [b"[", b'"",'])
def test_a_large_bad_header_costs_a_few_copies_of_itself(piece):
    data = two_tensors().build(lambda _: piece * 2**20)
    tracemalloc.start()
    with pytest.raises(InvalidFile):
        read_safetensors(memoryview(data))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * len(data)


def test_the_error_is_a_value_error_that_survives_pickling():
    error = pickle.loads(pickle.dumps(InvalidFile("st.len.zero", 3, "why")))
    assert (isinstance(error, ValueError), error.rule, error.offset) == (True, "st.len.zero", 3)


@pytest.mark.parametrize(
    ("load", "case_id"),
    [(reference.load_gguf, "gguf.basic/megabytes"), (reference.load_safetensors, "st.basic/megabytes")],
)
def test_tensors_are_read_only_views_of_the_mapped_file(tmp_path, load, case_id):
    (path := tmp_path / "model").write_bytes(bytes_of(case_id))
    tracemalloc.start()
    data = load(str(path)).tensors["b"].data
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (type(data.obj), data.readonly, peak < 2**17) == (mmap.mmap, True, True)


@not_on_windows("no named pipes among its files")
@pytest.mark.parametrize("load", [reference.load_gguf, reference.load_safetensors])
def test_things_that_are_no_files(tmp_path, load):
    os.mkfifo(tmp_path / "pipe")
    for path, message in (
        (tmp_path, "directory"),
        (tmp_path / "pipe", "regular"),
        (tmp_path / "x", "No such"),
    ):
        with pytest.raises(OSError, match=message):
            load(path)


def test_a_damaged_count_in_a_large_file_builds_no_list(tmp_path):
    image = gguf_builder.with_value("u8", [7])
    with (path := tmp_path / "large.gguf").open("wb") as file:
        file.write(image.patch("value[1].count", 2**25))
        file.truncate(2**26)
    tracemalloc.start()
    with pytest.raises(InvalidFile):
        reference.load_gguf(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**18


def test_reads_what_safetensors_writes(tmp_path):
    arrays = {
        name: np.arange(1, 7).astype(name).reshape(2, 3)
        for name in ("uint8", "float16", "int64", "complex64")
    }
    safetensors.numpy.save_file(arrays, tmp_path / "m", {"k": "\u00e9"})
    want = {
        name: (code, (2, 3), arrays[name].tobytes())
        for name, code in zip(arrays, ("U8", "F16", "I64", "C64"), strict=True)
    }
    assert contents(reference.load_safetensors(tmp_path / "m")) == (want, {"k": "'\u00e9'"})


@pytest.mark.parametrize(("endian", "prefix"), [(gguf.GGUFEndian.LITTLE, "<"), (gguf.GGUFEndian.BIG, ">")])
def test_reads_what_gguf_py_writes(tmp_path, endian, prefix):
    writer = gguf.GGUFWriter(tmp_path / "m", "test", endianess=endian)
    values = {"uint8": 200, "int8": -3, "uint16": 60000, "int16": -300, "uint32": 2**31, "int32": -(2**20)}
    values |= {
        "uint64": 2**63,
        "int64": -(2**40),
        "float32": 0.5,
        "float64": 0.1,
        "bool": True,
        "string": "\u00e9",
    }
    values |= {"array": [[1, 2], [3]]}
    for kind, value in values.items():
        getattr(writer, f"add_{kind}")(kind, value)
    array = np.arange(6, dtype="f4").reshape(2, 3)
    writer.add_tensor("w", array.copy())
    (
        writer.write_header_to_file(),
        writer.write_kv_data_to_file(),
        writer.write_tensors_to_file(),
        writer.close(),
    )
    loaded = reference.load_gguf(tmp_path / "m")
    assert loaded.metadata == {"general.architecture": "test", **values}
    assert contents(loaded)[0] == {"w": ("F32", (2, 3), array.astype(f"{prefix}f4").tobytes())}
    assert loaded.tensors["w"].byteorder == endian.name.lower()


@given(st_strategies.valid(SAFETENSORS_DTYPES))
def test_generated_safetensors_files_are_valid_here_and_for_the_official_library(image):
    assert contents(read_safetensors(memoryview(image)).checkpoint) == contents(image.expected)
    official = {
        name: (it["dtype"], tuple(it["shape"]), it["data"])
        for name, it in safetensors.deserialize(bytes(image))
    }
    assert official == contents(image.expected)[0]


@given(st_strategies.damaged(SAFETENSORS_DTYPES))
def test_damaged_safetensors_files_are_refused_here_and_by_the_official_library(damaged):
    with pytest.raises(InvalidFile):
        read_safetensors(memoryview(damaged.data))
    with pytest.raises(safetensors.SafetensorError):
        safetensors.deserialize(bytes(damaged.data))


@given(gguf_strategies.valid(GGML_NAMES))
def test_generated_gguf_files_are_valid_and_undisputed(image):
    reading = read_gguf(memoryview(image))
    assert (contents(reading.checkpoint), reading.disputed) == (contents(image.expected), {})


@given(gguf_strategies.damaged(GGML_NAMES))
def test_damaged_gguf_files_are_refused(damaged):
    with pytest.raises(InvalidFile):
        read_gguf(memoryview(damaged.data))


@pytest.mark.parametrize(
    "items",
    [["", "", "a", ""], ["a\0", "\0b"], ["\0" * 8, "a"], ["\udcc3", "\udca9"], ["\xe9", "\U0001f600"]],
)
@pytest.mark.parametrize("form", [{}, {"version": 1}, {"byteorder": "big"}])
def test_the_strings_of_an_array_stay_apart(items, form):
    image = gguf_builder.GgufFile(metadata=[("key", gguf_builder.Typed("string", items))], **form).build()
    assert read_gguf(memoryview(image)).metadata["key"] == items
