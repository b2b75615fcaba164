import ctypes

import gguf
import ml_dtypes
import numpy as np
import pytest
from oracles.libggml import same_bits

from tensorproof import reference
from tensorproof.reference.dtypes.byteorder import swap_bytes
from tensorproof.reference.dtypes.plain import pack_codes, rounded
from tensorproof.reference.dtypes.table import DTYPES, GGML_DTYPES, SAFETENSORS_DTYPES


def test_counts():
    blocks = sum(dtype.is_block for dtype in DTYPES.values())
    assert (len(DTYPES), len(SAFETENSORS_DTYPES), len(GGML_DTYPES), blocks) == (49, 22, 36, 27)


def test_sizes_equal_gguf_py():
    for kind, sizes in gguf.GGML_QUANT_SIZES.items():
        dtype = GGML_DTYPES[kind.value]
        # gguf-py lists 40 bytes for Q8_1; the C struct has 36.
        assert (dtype.name, dtype.elements, dtype.bits // 8) == (
            kind.name,
            *((32, 36) if kind == 9 else sizes),
        )


def test_sizes_equal_libggml(libggml):
    libggml.ggml_type_size.restype = libggml.ggml_blck_size.restype = ctypes.c_int64
    for number, dtype in GGML_DTYPES.items():
        if number <= 41:
            theirs = (
                libggml.ggml_type_name(number),
                libggml.ggml_blck_size(number),
                libggml.ggml_type_size(number),
            )
            assert (theirs[0].decode().upper(), *theirs[1:]) == (dtype.name, dtype.elements, dtype.bits // 8)


def test_narrow_codes_start_at_the_least_significant_bit():
    assert pack_codes(DTYPES["F4"], np.array([1, 2])) == b"\x21"
    assert pack_codes(DTYPES["F6_E2M3"], np.array([1, 2, 3, 4])) == (1 | 2 << 6 | 3 << 12 | 4 << 18).to_bytes(
        3, "little"
    )


@pytest.mark.parametrize(("name", "pairs"), [("Q8_0", [0]), ("Q4_K", [0, 2]), ("Q6_K", [208]), ("MXFP4", [])])
def test_byte_swapping_touches_only_the_wide_fields(name, pairs):
    block = bytes(range(DTYPES[name].bits // 8))
    want = bytearray(block)
    for at in pairs:
        want[at], want[at + 1] = want[at + 1], want[at]
    assert swap_bytes(DTYPES[name], block * 2) == want * 2


@pytest.mark.parametrize("given", [np.float32, np.float64, ">f4"])
@pytest.mark.parametrize(("name", "half"), [("F16", np.float16), ("BF16", ml_dtypes.bfloat16)])
def test_rounding_to_a_half_is_exact(name, half, given):
    with np.errstate(all="ignore"):
        every = np.arange(2**16, dtype=np.uint16).view(half).astype(np.float64)
        ties = (every[1:] + every[:-1]) / 2
        wild = np.random.default_rng(0).integers(0, 2**32, 2**16, np.uint32).view(np.float32)
        limits = [65519.99, 65520, -65520, 2.0**16, 3.39e38, 3.4e38, 1e300, 1e-320]
        values = np.concatenate([every, ties, wild, limits]).astype(given)
        values = (
            np.stack([values, np.nextafter(values, np.inf), np.nextafter(values, -np.inf)]).astype(given).T
        )
        want = values.astype(half).astype(np.float32)
    if (name, given) == ("BF16", np.float64):
        # ml_dtypes 0.5 rounds twice.
        want = reference.dequantize(name, reference.quantize(name, values))
    got = rounded(values, name)
    assert (got.dtype, same_bits(want, got)) == (np.float32, True)
    assert rounded(np.float64(0.1), name).tolist() == float(half(0.1))
