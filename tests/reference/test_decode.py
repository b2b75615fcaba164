"""The reference decoders and encoders against independent oracles."""

import tracemalloc

import gguf
import ml_dtypes
import numpy as np
import pytest
from oracles.libggml import ggml_decoder, same_bits
from support.models import quantized_llama
from support.paths import DATA

from tensorproof import reference
from tensorproof.generators.contents import ordinary_blocks
from tensorproof.reference.dtypes.blocks.terms import terms_of
from tensorproof.reference.dtypes.decode import PIECE_ELEMENTS
from tensorproof.reference.dtypes.plain import pack_codes, unpack_codes
from tensorproof.reference.dtypes.table import DTYPES, SMALL_FLOATS

VECTORS = sorted((DATA / "ggml").glob("*/*.npz"))
BLOCKS = [dtype for dtype in DTYPES.values() if dtype.is_block]
small_floats = pytest.mark.parametrize("dtype", SMALL_FLOATS, ids=lambda it: it.name)
pytestmark = pytest.mark.filterwarnings("ignore:(overflow|invalid value) encountered in cast")


def random_bytes(*shape):
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


def numpy_type(dtype):
    return np.dtype(getattr(ml_dtypes, dtype.array, np.float16))


@pytest.mark.parametrize("path", VECTORS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_frozen_libggml_vectors(path):
    with np.load(path) as vector:
        assert same_bits(vector["f32"], reference.dequantize(path.stem, vector["raw"]).astype(np.float32))


def test_every_block_type_has_a_vector():
    assert {path.stem for path in VECTORS} >= {dtype.name for dtype in BLOCKS}


# ggml has no decoder for Q8_1, and this build predates Q2_0.
@pytest.mark.parametrize(
    "dtype", [it for it in BLOCKS if it.name not in ("Q8_1", "Q2_0")], ids=lambda it: it.name
)
def test_random_bytes_equal_live_libggml(libggml, dtype):
    data = random_bytes(2**20 // dtype.elements + 3, dtype.bits // 8)
    assert same_bits(ggml_decoder(libggml, dtype.name)(data), reference.dequantize(dtype.name, data))


@pytest.mark.parametrize("kind", ["Q2_K", "Q4_K_M", "Q5_K_M", "IQ4_XS"])
def test_a_quantized_model_equals_live_libggml(tmp_path, libggml, llama_quantize, kind):
    tensors = reference.load_gguf(quantized_llama(tmp_path, llama_quantize, kind)).tensors.values()
    blocks = [tensor for tensor in tensors if DTYPES[tensor.dtype].is_block]
    assert len(blocks) == 7
    for tensor in blocks:
        want = ggml_decoder(libggml, tensor.dtype)(np.frombuffer(tensor.data, np.uint8))
        assert same_bits(want, reference.dequantize(tensor.dtype, tensor.data))


@pytest.mark.parametrize("dtype", BLOCKS, ids=lambda it: it.name)
def test_float32_is_the_exact_value_rounded_once(dtype):
    data = random_bytes(2000, dtype.bits // 8)
    exact = np.empty((2000, dtype.elements))
    with np.errstate(all="ignore"):
        terms_of(dtype, data).evaluate(exact)
    assert same_bits(exact.astype(np.float32), reference.dequantize(dtype.name, data))


@small_floats
def test_every_small_float_code_equals_ml_dtypes(dtype):
    codes = np.arange(2**dtype.bits).astype(f"u{numpy_type(dtype).itemsize}")
    got = reference.dequantize(dtype.name, pack_codes(dtype, codes))
    assert same_bits(codes.view(numpy_type(dtype)).astype(np.float32), got)


@pytest.mark.parametrize(
    "name", ["BOOL", "U8", "I8", "U16", "I16", "U32", "I32", "U64", "I64", "F32", "F64", "C64"]
)
def test_other_plain_types(name):
    dtype = DTYPES[name]
    want = (random_bytes(2, 48) & (1 if name == "BOOL" else 0xBF)).view(dtype.array)
    got = reference.dequantize(name, want.view(np.uint8))
    assert (got.dtype.name, got.tolist()) == ("float32" if dtype.bits <= 16 else dtype.array, want.tolist())


@small_floats
def test_encoding_equals_ml_dtypes(dtype):
    """Every bfloat16 pattern and its neighbours cover each tie of the narrower formats."""
    steps = np.arange(0, 2**32, 2**12, dtype=np.uint32)
    values = np.concatenate([steps - 1, steps, steps + 1, random_bytes(2**20).view(np.uint32)]).view(
        np.float32
    )
    if dtype.floats.specials == "none":
        values = np.where(np.isnan(values), 0, values)
    want = values.astype(numpy_type(dtype)).astype(np.float32)
    assert same_bits(want, reference.dequantize(dtype.name, reference.quantize(dtype.name, values)))


@pytest.mark.parametrize(
    ("name", "tie", "code"),
    [("F16", 1 + 2**-11, 0x3C01), ("BF16", 1 + 2**-8, 0x3F81), ("F8_E4M3", 1.0625, 0x39)],
)
def test_float64_is_rounded_only_once(name, tie, code):
    codes = unpack_codes(DTYPES[name], reference.quantize(name, [tie, tie + 2**-40]))
    assert codes.tolist() == [code - 1, code]


@pytest.mark.parametrize("name", ["Q4_0", "IQ2_S", "F6_E2M3", "I64"])
@pytest.mark.parametrize("threads", [1, 3])
def test_views_pieces_and_threads_change_nothing(name, threads):
    row, short = (DTYPES[name].stored_bytes([count]) for count in (PIECE_ELEMENTS + 256, 768))
    for data in (random_bytes(2, 2, 2 * row)[:, ::-1, 1::2], random_bytes(4000, short + 1)[:, 1:]):
        rows = [
            reference.dequantize(name, it.tobytes(), threads=1) for it in data.reshape(-1, data.shape[-1])
        ]
        got = reference.dequantize(name, data, threads=threads)
        assert got.shape[:-1] == data.shape[:-1]
        assert same_bits(np.concatenate(rows), got.ravel())


def test_half_output_is_rounded_once_into_any_view():
    data = ordinary_blocks(DTYPES["Q4_K"], 6, "").reshape(3, -1)
    out = np.zeros((512, 3), np.float16).T
    reference.dequantize_into("Q4_K", data, out)
    assert same_bits(gguf.dequantize(data, gguf.GGMLQuantizationType.Q4_K).astype(np.float16), out)


@pytest.mark.parametrize("name", ["IQ1_M", "IQ3_S", "Q5_K", "F6_E3M2", "F16"])
def test_scratch_memory_does_not_grow_with_the_tensor(name):
    data = np.broadcast_to(
        random_bytes(DTYPES[name].stored_bytes([2**14])), (2**11, DTYPES[name].stored_bytes([2**14]))
    )
    tracemalloc.start()
    out = reference.dequantize(name, data, threads=64)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak - out.nbytes < 48 * 2**20


def test_empty_input():
    assert reference.dequantize("Q4_K", np.empty((0, 288), np.uint8)).shape == (0, 512)
    assert reference.dequantize("Q4_K", b"").shape == (0,)
    assert reference.quantize("F4", np.empty((3, 0))).shape == (3, 0)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: reference.dequantize("q4k", b""), ValueError, "unknown dtype 'q4k'. Did you mean Q4_K"),
        (
            lambda: reference.dequantize("Q8_1", bytes(40)),
            ValueError,
            "40 bytes is not Q8_1, which takes 36 bytes",
        ),
        (lambda: reference.dequantize("F6_E2M3", bytes(4)), ValueError, "3 bytes for 4 elements"),
        (lambda: reference.dequantize("F16", np.zeros(2, "f2")), TypeError, "got float16"),
        (lambda: reference.dequantize("F16", [0, 0]), TypeError, "not a list"),
        (lambda: reference.dequantize_into("F16", bytes(4), np.zeros(3)), ValueError, r"decode to \(2,\)"),
        (lambda: reference.dequantize_into("F16", bytes(4), np.zeros(2, "i4")), TypeError, "cannot hold"),
        (lambda: reference.quantize("Q4_K", np.zeros(256)), NotImplementedError, "16 bits or fewer"),
        (lambda: reference.quantize("F4", [1.0]), ValueError, "multiple of 2"),
        (lambda: reference.quantize("F4", [1.0, np.nan]), ValueError, "no NaN"),
        (lambda: reference.quantize("F16", [1j]), TypeError, "real numbers"),
    ],
)
def test_bad_input_gets_a_clear_error(call, error, message):
    with pytest.raises(error, match=message):
        call()
