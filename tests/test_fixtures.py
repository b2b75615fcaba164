import re

import gguf
import numpy as np
import pytest
import safetensors
from hypothesis import given, settings
from support.paths import ROOT

from tensorproof import InvalidFile, Tensor, fixtures, reference

PAGE = ROOT / "docs" / "fixtures.md"


def test_the_manuals_example_passes_in_another_project_and_costs_other_tests_nothing(project):
    project.write("test_example.py", re.search(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)[1])
    assert "4 passed" in project.run("pytest").out
    project.write(
        "test_other.py", "import sys\ndef test(): assert 'tensorproof.generators' not in sys.modules"
    )
    assert "1 passed" in project.run("pytest", "test_other.py").out


def test_the_manual_names_the_whole_library():
    assert [name for name in fixtures.__all__ if f"`{name}" not in PAGE.read_text()] == []


def test_a_case_may_be_a_set_of_files(tensorproof_files):
    assert list(reference.load_safetensors_dir(tensorproof_files.case("shard.basic")).tensors) == list("abcd")
    with pytest.raises(InvalidFile, match=r"split\.missing-part"):
        reference.load_gguf_split(tensorproof_files.case("split.missing-part"))
    with pytest.raises(ValueError, match=r"Did you mean st\.basic"):
        tensorproof_files.case("st.basik")


def test_gguf_py_reads_a_users_weights_from_a_built_file(tmp_path):
    weights, kind = np.sin(np.arange(384, dtype="f4")).reshape(64, 3, 2).T, gguf.GGMLQuantizationType.Q5_1
    image = fixtures.GgufFile([("w", fixtures.tensor_of("q5_1", weights))]).build()
    (tmp_path / "m.gguf").write_bytes(image)
    (read,) = gguf.GGUFReader(tmp_path / "m.gguf").tensors
    assert read.tensor_type == kind
    assert np.array_equal(read.data, gguf.quantize(weights, kind))


def test_a_tensor_may_be_stored_in_another_dtype():
    big = Tensor("F16", (2, 1), np.array([1.5, -2], ">f2").tobytes(), byteorder="big")
    assert fixtures.tensor_of("BF16", big) == Tensor("BF16", (2, 1), b"\xc0\x3f\x00\xc0")
    assert fixtures.tensor_of("F32", fixtures.tensor_of("F16", 2)) == Tensor("F32", (), b"\0\0\0\x40")


@settings(max_examples=20)
@given(fixtures.damaged_files("safetensors", ["F16"]))
def test_damaged_files_differ_from_their_twins_for_the_official_library(damaged):
    assert {it["dtype"] for _, it in safetensors.deserialize(bytes(damaged.twin))} == {"F16"}
    with pytest.raises(safetensors.SafetensorError):
        safetensors.deserialize(bytes(damaged.data))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fixtures.valid_files("onnx"), "'safetensors' or 'gguf'"),
        (lambda: fixtures.valid_files("gguf", "F16"), "a collection"),
        (lambda: fixtures.damaged_files("safetensors", ["Q4_0"]), "safetensors has no dtype Q4_0"),
        (lambda: fixtures.tensor("Q4_0", (33,)), "no whole number"),
        (lambda: fixtures.tensor_of("Q4_0", np.ones((32, 3))), "multiple of 32 values, not 3"),
        (lambda: fixtures.tensor_of("F16", Tensor("F32", (2,), bytes(4))), "takes 8 bytes, but there are 4"),
        (lambda: fixtures.tensor("fp16", (1,)), "Did you mean F16"),
    ],
)
def test_mistakes_are_named_at_once(call, message):
    with pytest.raises(ValueError, match=message):
        call()
