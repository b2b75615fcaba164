"""Encoding whole tensors: floats correctly rounded, and block types as ggml quantizes them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensorproof.reference.dtypes.blocks.encoders import ENCODERS, encode_blocks
from tensorproof.reference.dtypes.blocks.terms import Array
from tensorproof.reference.dtypes.decode import smallest_unit
from tensorproof.reference.dtypes.plain import pack_codes, value_table
from tensorproof.reference.dtypes.records import DType, FloatFormat
from tensorproof.reference.dtypes.table import find_dtype

# A multiple of every block length, and small enough to stay in the cache.
_STEP = 2**16


def quantize(dtype: str, values: Any) -> NDArray[np.uint8]:
    """The stored bytes of the values, with their leading axes.

    A float is the nearest one, with ties to the even code, rounded once even from float64. What is too large
    becomes infinity, or NaN in a format without one, or the largest value in a format with neither. F8_E8M0
    rounds ties up, and gives NaN for zero and for negative numbers.

    A block type gets the values that ggml's portable C quantizer gives the input as float32. NaN, infinity
    and values whose scale would overflow raise `ValueError`.
    """
    record = find_dtype(dtype)
    check_encodable(record)
    array = np.atleast_1d(values)
    if not np.can_cast(array.dtype, np.float64):
        raise TypeError(f"values must be real numbers of at most 64 bits, not {array.dtype}")
    if array.shape[-1] % (elements := smallest_unit(record)[1]):
        raise ValueError(
            f"a row of {record.name} needs a multiple of {elements} values, not {array.shape[-1]:,}"
        )
    out = np.empty((*array.shape[:-1], record.stored_bytes(array.shape[-1:])), np.uint8)
    source = array.reshape(-1) if array.flags.c_contiguous else array.flat
    for start in range(0, array.size, _STEP):
        stored = _encode(record, source[start : start + _STEP])
        out.reshape(-1)[record.stored_bytes([start]) :][: len(stored)] = stored
    return out


def check_encodable(dtype: DType) -> None:
    if not dtype.floats and dtype.name not in ENCODERS:
        raise NotImplementedError(
            f"{dtype.name} has no one right encoding, and the reference has no quantizer for it. It encodes"
            f" {', '.join(ENCODERS)}, F64, F32 and the floats of 16 bits or fewer"
        )


def _encode(dtype: DType, values: Array) -> NDArray[np.uint8]:
    if dtype.is_block:
        return encode_blocks(dtype, values).reshape(-1)
    if dtype.bits > 16:
        with np.errstate(all="ignore"):
            return values.astype(f"<f{dtype.bits // 8}").view(np.uint8)
    return np.frombuffer(pack_codes(dtype, nearest_codes(dtype, values)), np.uint8)


def largest_code(floats: FloatFormat) -> int:
    """The code of the largest finite value."""
    table = value_table(floats)
    return int(np.where(np.isfinite(table), table, 0).argmax())


def nearest_codes(dtype: DType, values: Array) -> Array:
    floats = dtype.floats
    assert floats
    with np.errstate(invalid="ignore"):
        values = values.astype(np.float64)
    is_nan = np.isnan(values) | (not floats.signed and values <= 0)
    if floats.specials == "none" and is_nan.any():
        raise ValueError(f"{dtype.name} has no NaN")
    largest, sign_bit = largest_code(floats), floats.signed << dtype.bits - 1
    # The code after the largest is infinity or NaN, in every format that has either.
    codes = np.minimum(_magnitude_codes(floats, np.abs(values)), largest + (floats.specials != "none"))
    codes[is_nan] = largest + 1 + (2**floats.fraction_bits // 2 if floats.specials == "ieee" else 0)
    negative = np.signbit(values) & ((codes > 0) | (floats.specials != "fnuz"))
    return np.where(negative, codes | sign_bit, codes)


def _magnitude_codes(floats: FloatFormat, magnitudes: Array) -> Array:
    """Codes as if the exponent field had no end. A fraction that rounds up carries into the exponent."""
    magnitudes = np.fmin(magnitudes, 2.0**200)
    lowest = (floats.fraction_bits > 0) - floats.bias
    exponents = np.frexp(np.maximum(magnitudes, 2.0**lowest))[1] - 1
    steps = np.rint(np.ldexp(magnitudes, floats.fraction_bits - exponents)).astype(np.int64)
    codes: Array = np.maximum((exponents + floats.bias - 1) * 2**floats.fraction_bits + steps, 0)
    return codes
