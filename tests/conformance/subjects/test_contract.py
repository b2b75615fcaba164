"""What the contract allows raises no alarm, and refusals mean what it says."""

import numpy as np
import pytest
from support.helpers import failures, findings

from tensorproof import Checkpoint, Declares, Tensor
from tensorproof.conformance.compare.checkpoints import compare_metadata
from tensorproof.conformance.compare.tensors import CHUNK_ELEMENTS, compare_tensor

STYLES = "Numpy ColumnMajorBigEndian OnlyDlpack TorchThroughDlpack Buffers ForeignTypes Lazy Swapping"
REFUSING = """
from tensorproof import Declares, Unsupported, reference
DECLARES = Declares(dtypes={declared})
def load_safetensors(path):
    loaded = reference.load_safetensors(path)
    if any({condition} for name, it in loaded.tensors.items()):
        raise {error}("no")
    return loaded
"""


@pytest.mark.parametrize(
    "style", [*STYLES.split(), "Widening", "RawBytes", "PaddedRank", "ThreadForEachTensor", "Lister", "Noisy"]
)
def test_sound_styles_raise_no_alarm(style):
    if "Torch" in style:
        pytest.importorskip("torch")
    found = findings(f"styles:{style}")
    assert not failures(found)
    assert sum(finding.outcome == "pass" for finding in found.values()) > 300


@pytest.mark.parametrize(
    ("condition", "error", "declared", "case_id", "outcome"),
    [
        ("it.dtype == 'F16'", "KeyError", None, "st.dtype.f16", "unsupported"),
        ("it.dtype == 'F16'", "KeyError", None, "st.value.special/f16", "unsupported"),
        ("it.dtype == 'F16'", "Unsupported", {"F16"}, "st.dtype.f16", "refused-valid"),
        ("it.dtype == 'F16'", "KeyError", {"BF16"}, "st.dtype.f16", "unsupported"),
        ("it.dtype == 'I64'", "KeyError", None, "st.offsets.unaligned", "unsupported"),
        ("it.dtype == 'F4'", "KeyError", None, "st.dtype.f4-odd-count", "blocked"),
        ("it.shape == (65536,)", "KeyError", None, "st.value.special/f16", "refused-valid"),
        ("it.shape == (65536,)", "NotImplementedError", None, "st.value.special/f16", "unsupported"),
        ("it.shape == (65536,)", "Unsupported", {"F16"}, "st.value.special/f16", "refused-valid"),
        ("it.shape == ()", "NotImplementedError", None, "st.shape.scalar", "refused-valid"),
        ("len(it.shape) > 8", "ValueError", None, "st.shape.rank100", "pass"),
        ("len(it.shape) > 8", "Unsupported", None, "st.shape.rank100", "unsupported"),
        ("True", "Unsupported", None, "st.basic", "refused-valid"),
        ("it.shape == (2, 4)", "Unsupported", None, "st.dtype.f32", "refused-valid"),
        ("it.dtype == 'F16'", "KeyError", {"F16"}, "st.value.special/f16", "blocked"),
        ("it.shape == ()", "NameError", None, "st.shape.scalar", "adapter-error"),
        ("True", "ValueError", None, "st.file.empty", "blocked"),
        ("True", "MemoryError", None, "st.basic", "memory"),
        ("True", "SystemExit", None, "st.basic", "crash"),
    ],
)
def test_refusals(tmp_path, condition, error, declared, case_id, outcome):
    (path := tmp_path / "picky.py").write_text(
        REFUSING.format(condition=condition, error=error, declared=declared)
    )
    assert findings(str(path), lambda case: case.id == case_id)[case_id].outcome == outcome


def test_unswapped_big_endian_data_is_caught_for_each_dtype(tmp_path):
    source = """
from tensorproof import Tensor, reference
def load_gguf(path):
    tensors = reference.load_gguf(path).tensors
    return {name: Tensor(it.dtype, it.shape, it.data) for name, it in tensors.items()}
"""
    (path := tmp_path / "unswapped.py").write_text(source)
    found = findings(str(path), lambda case: case.id.startswith("gguf.endian.big"))
    assert [it.cause.text for it in found.values()] == [
        "the bytes of each number are in the opposite order"
    ] * 10


def stored(dtype, values, numpy_type):
    return Tensor(dtype, (len(values),), np.array(values, numpy_type).tobytes())


@pytest.mark.parametrize(
    ("want", "got"),
    [
        (stored("I64", [2**53 + 1], "i8"), stored("F64", [2**53], "f8")),
        (stored("U8", [255], "u1"), stored("I8", [-1], "i1")),
        (stored("F16", [-0.0], "f2"), stored("F32", [0.0], "f4")),
        (stored("F16", [6e-8], "f2"), stored("F32", [0.0], "f4")),
        (stored("F64", [0.1], "f8"), stored("F32", [0.1], "f4")),
    ],
)
def test_widening_excuses_no_lost_value(want, got):
    assert compare_tensor("a", want, got, Declares(widens=[want.dtype])).outcome == "wrong-value"


def test_the_first_difference_is_placed_across_chunks():
    want = np.ones((3, CHUNK_ELEMENTS), "f4")
    got = want.copy()
    got[1, 5], got[2, 0] = -2, 3
    finding = compare_tensor("a", *(Tensor("F32", it.shape, it.tobytes()) for it in (want, got)), Declares())
    assert finding.headline == "tensor 'a': 2 of 3,145,728 elements differ"
    assert finding.evidence["first"] == "element [1, 5]: want 1.0 (0x3f800000), got -2.0 (0xc0000000)"


@pytest.mark.parametrize(
    ("want", "got", "same"),
    [
        (float(np.float32(0.1)), 0.1, True),
        (0.1, float(np.float32(0.1)), False),
        (2.0, 2, True),
        (float("nan"), float("nan"), True),
        (float("inf"), 1e39, False),
        (1.0, 10**400, False),
        (-0.0, 0.0, False),
        (True, 1, False),
        (1, True, False),
        ("1", 1, False),
        ([], "", False),
        ([[1], [2]], [[1], [2]], True),
        ([[1], [2]], [1, 2], False),
    ],
)
def test_metadata_equality(want, got, same):
    assert (compare_metadata({"k": want}, {"k": got}, partial=False).outcome == "pass") == same


def test_records_validate_nothing():
    data = object()
    assert Tensor("no such dtype", None, data).data is data
    assert Checkpoint(data, data).tensors is data


def test_declarations_catch_slips():
    with pytest.raises(ValueError, match="Did you mean BF16"):
        Declares(dtypes={"bf_16"})
    with pytest.raises(TypeError, match="collection"):
        Declares(widens="F16")
    with pytest.raises(TypeError):
        Declares({"F16"})
