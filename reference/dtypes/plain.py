"""The values of the dtypes that have no blocks: integers as they are, small floats from their bits."""

from functools import cache
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensorproof.reference.dtypes.records import DType, FloatFormat
from tensorproof.reference.dtypes.table import DTYPES

# For fewer values, a cast is quicker than several passes of arithmetic.
_MANY = 2048


def unpack_codes(dtype: DType, data: NDArray[np.uint8]) -> NDArray[Any]:
    """One unsigned code an element, from a flat, dense run of bytes.

    Codes under a byte start at the least significant bit. That is torch's order for F4. The
    format leaves F6 open, so it follows DLPack.
    """
    if dtype.bits % 8 == 0:
        return data.view(f"<u{dtype.bits // 8}")
    bits = np.unpackbits(data, bitorder="little").reshape(-1, dtype.bits)
    return np.packbits(bits, axis=1, bitorder="little").ravel()


def pack_codes(dtype: DType, codes: NDArray[Any]) -> bytes:
    """The inverse of `unpack_codes`."""
    if dtype.bits % 8 == 0:
        return codes.astype(f"<u{dtype.bits // 8}").tobytes()
    bits = np.unpackbits(codes.astype(np.uint8).reshape(-1, 1), axis=1, count=dtype.bits, bitorder="little")
    return np.packbits(bits, bitorder="little").tobytes()


def plain_values(dtype: DType, data: NDArray[np.uint8]) -> NDArray[Any]:
    """Floats of 16 bits or fewer become float32, which holds them all; the rest keep their type."""
    if dtype.floats and dtype.bits <= 16:
        return value_table(dtype.floats).take(unpack_codes(dtype, data))
    return data != 0 if dtype.kind == "bool" else data.view(np.dtype(dtype.array).newbyteorder("<"))


@cache
def value_table(floats: FloatFormat) -> NDArray[np.float32]:
    """The value of every code of a small float format."""
    magnitude_bits = floats.exponent_bits + floats.fraction_bits
    exponent, fraction = np.divmod(np.arange(2**magnitude_bits), 2**floats.fraction_bits)
    # A format without fraction bits has no subnormals and no zero.
    is_normal = (exponent > 0) | (floats.fraction_bits == 0)
    significand = is_normal + fraction / 2**floats.fraction_bits
    values = np.ldexp(significand, np.where(is_normal, exponent, 1) - floats.bias)
    if floats.specials == "ieee":
        top = exponent == exponent[-1]
        values[top] = np.where(fraction[top] == 0, np.inf, np.nan)
    elif floats.specials == "fn":
        values[-1] = np.nan
    if floats.signed:
        values = np.concatenate([values, -values])
    if floats.specials == "fnuz":
        values[2**magnitude_bits] = np.nan
    table: NDArray[np.float32] = values.astype(np.float32)
    table.flags.writeable = False
    return table


def numpy_type(dtype: str) -> np.dtype[Any]:
    """ml_dtypes is imported only if it is needed, since that changes what other libraries can load."""
    name = str(DTYPES[dtype].array)
    return np.dtype(np.sctypeDict.get(name) or getattr(import_module("ml_dtypes"), name))


def roundoff(dtype: str) -> float:
    """The largest relative error of rounding to a float dtype, in its normal range."""
    floats = DTYPES[dtype].floats
    assert floats
    return 2.0 ** -(floats.fraction_bits + 1)


def rounded(values: NDArray[Any], dtype: str) -> NDArray[Any]:
    """The nearest values of a float dtype, as float32."""
    with np.errstate(all="ignore"):
        # ml_dtypes takes longer to import than a short run of the suite.
        if dtype == "BF16" and values.dtype == np.float32:
            return _nearest_bf16(np.atleast_1d(values)).reshape(values.shape)
        if dtype == "BF16" and values.dtype == np.float64:
            return _nearest_half(np.atleast_1d(values), dtype).reshape(values.shape)
        # NumPy's cast is ten times as slow on each value that underflows or overflows.
        if dtype == "F16" and values.dtype in (np.float32, np.float64) and values.size >= _MANY:
            return _nearest_half(values, dtype)
        return values.astype(numpy_type(dtype), copy=False).astype(np.float32, copy=False)


def _nearest_bf16(values: NDArray[np.float32]) -> NDArray[np.float32]:
    words = values.view(np.uint32)
    nearest = words >> 16
    nearest &= 1
    nearest += words
    nearest += 0x7FFF
    nearest &= 0xFFFF0000
    result: NDArray[np.float32] = nearest.view(np.float32)
    np.copyto(result, values, where=np.isnan(values))
    return result


def _nearest_half(values: NDArray[Any], dtype: str) -> NDArray[np.float32]:
    """The values must have a wider range than the dtype."""
    floats = DTYPES[dtype].floats
    assert floats
    word = f"u{values.itemsize}"
    exponent_mask = np.array([np.inf], values.dtype).view(word)
    large = (values.view(word) & exponent_mask).view(values.dtype)
    np.clip(large, 2.0 ** (1 - floats.bias), 2.0 ** (floats.bias + 1), out=large)
    # Beside a number this large, the last place of a sum is the dtype's step in the value's binade.
    large *= 1.5 * 2.0 ** (np.finfo(values.dtype).nmant - floats.fraction_bits)
    nearest = values + large
    nearest -= large
    result: NDArray[np.float32] = np.copysign(nearest, values, out=nearest).astype(np.float32, copy=False)
    # What is beyond the dtype overflows on the way.
    result *= np.float32(2.0 ** (127 - floats.bias))
    result *= np.float32(2.0 ** (floats.bias - 127))
    return result
