"""Quantizers for the block formats whose scale follows from a block's extremes, with ggml's results.

Each takes finite float32 values, a row a block, and returns the fields of the format's layout. Every step is
one float32 operation in ggml's order, since another order or a wider type moves values across ties.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from tensorproof.reference.dtypes.blocks.four_bit import DOUBLED_F4
from tensorproof.reference.dtypes.blocks.terms import Array
from tensorproof.reference.dtypes.records import DType

Encoded = dict[str, Array]

_F4_MIDPOINTS = np.convolve(DOUBLED_F4[:8], [0.5, 0.5], "valid").astype(np.float32)


def _around_zero(values: Array, bits: int) -> Encoded:
    """The first value of largest magnitude gets code 0, so the scale has the opposite sign."""
    middle = np.float32(2 ** (bits - 1))
    # Adding 0 drops the sign of a zero.
    scale = (_at(values, np.abs(values).argmax(axis=1)) + np.float32(0)) / -middle
    codes = values * _reciprocal(scale) + (middle + np.float32(0.5))
    return {"scale": scale, **_nibbles_and_fifth_bits(codes, bits)}


def _from_minimum(values: Array, bits: int) -> Encoded:
    """The codes span the block's range. `min` would choose between the two zeros by platform."""
    minimum, maximum = _at(values, values.argmin(axis=1)), _at(values, values.argmax(axis=1))
    scale = (maximum - minimum) / np.float32(2**bits - 1)
    codes = (values - minimum) * _reciprocal(scale) + np.float32(0.5)
    return {"scale": scale, "minimum": minimum, **_nibbles_and_fifth_bits(codes, bits)}


def _q8_0(values: Array) -> Encoded:
    scale = _peaks(values) / np.float32(127)
    return {"scale": scale, "codes": _rounded_away(values * _reciprocal(scale))}


def _tq1_0(values: Array) -> Encoded:
    scale, codes = _ternary(values)
    return {
        "first_trits": _pack_trits(codes[:, :160], count=5),
        "middle_trits": _pack_trits(codes[:, 160:240], count=5),
        "last_trits": _pack_trits(codes[:, 240:], count=4),
        "scale": scale,
    }


def _tq2_0(values: Array) -> Encoded:
    scale, codes = _ternary(values)
    return {"codes": _pack(codes, bits=2, run=32), "scale": scale}


def _mxfp4(values: Array) -> Encoded:
    """The peak is 4 to 8 times the scale. A tie takes the level nearer to zero."""
    peaks = _peaks(values)
    exponent = _floor_of_log2(peaks) - 2 + 127
    # Below 0 ggml's exponent wraps around, and the block becomes zeros. Under 4 it does so too.
    exponent = np.where(exponent < 0, 4, exponent) * (peaks > 0)
    doubled = np.ldexp(np.abs(values), 128 - exponent)
    codes = np.zeros(values.shape, np.uint8)
    for midpoint in _F4_MIDPOINTS:
        codes += doubled > midpoint
    # Under the largest exponent that can arise, the top two levels are beyond float32.
    codes = np.minimum(codes, np.where(exponent == 253, 5, 7).astype(np.uint8))
    codes |= ((values < 0) & (codes > 0)).view(np.uint8) << 3
    return {"exponent": exponent, "nibbles": _pack(codes, bits=4, run=16)}


ENCODERS: dict[str, Callable[[Array], Encoded]] = {
    "Q4_0": partial(_around_zero, bits=4),
    "Q4_1": partial(_from_minimum, bits=4),
    "Q5_0": partial(_around_zero, bits=5),
    "Q5_1": partial(_from_minimum, bits=5),
    "Q8_0": _q8_0,
    "TQ1_0": _tq1_0,
    "TQ2_0": _tq2_0,
    "MXFP4": _mxfp4,
}


def encode_blocks(dtype: DType, values: Array) -> NDArray[np.uint8]:
    """The stored bytes of a flat run of whole blocks. Raises `ValueError` for what no block can hold."""
    with np.errstate(all="ignore"):
        rows = values.astype(np.float32, copy=False).reshape(-1, dtype.elements)
        _require(np.isfinite(rows), dtype, values, "is beyond float32")
        encoded = ENCODERS[dtype.name](rows)
        fields = [encoded[field.name].astype(field.word.numpy) for field in dtype.layout]
    for field, words in zip(dtype.layout, fields, strict=True):
        if words.dtype.kind == "f":
            _require(np.isfinite(words), dtype, values, f"makes its block's F16 {field.name} overflow")
    return np.hstack([words.view(np.uint8) for words in fields])


def _require(holds: Array, dtype: DType, values: Array, failure: str) -> None:
    """Name the largest value of the first block in which something does not hold."""
    if holds.all():
        return
    block = values.reshape(-1, dtype.elements)[holds.all(axis=1).argmin()].astype(np.float64)
    culprit = block[np.abs(block).argmax()]
    if not np.isfinite(culprit):
        raise ValueError(f"{dtype.name} has no {'NaN' if np.isnan(culprit) else 'infinity'}")
    raise ValueError(f"{culprit:g} is too large for {dtype.name}: it {failure}")


def _at(values: Array, columns: Array) -> Array:
    return np.take_along_axis(values, columns[:, None], axis=1)


def _peaks(values: Array) -> Array:
    peaks: Array = np.abs(values).max(axis=1, keepdims=True)
    return peaks


def _reciprocal(scale: Array) -> Array:
    """0 where it overflows. Such a scale is stored as 0, so the codes do not matter."""
    reciprocal = np.float32(1) / scale
    return np.where(np.isfinite(reciprocal), reciprocal, np.float32(0))


def _rounded_away(values: Array) -> Array:
    """The nearest int8, with ties away from zero. Adding a half would round twice."""
    halves = (values + values).astype(np.int16)
    codes: Array = ((halves + (halves > 0)) >> 1).astype(np.int8)
    return codes


def _floor_of_log2(values: Array) -> Array:
    """ggml floors a float32 logarithm, which is already whole just below a power of two."""
    fraction, exponent = np.frexp(values.astype(np.float64))
    rounds_up = (exponent + np.log2(fraction)).astype(np.float32) == exponent
    floors: Array = exponent - 1 + rounds_up
    return floors


def _ternary(values: Array) -> tuple[Array, Array]:
    """The scale, and codes of 0, 1 and 2 for its negative, zero and itself."""
    scale = _peaks(values)
    return scale, (_rounded_away(values * _reciprocal(scale)) + 1).view(np.uint8)


def _nibbles_and_fifth_bits(unrounded: Array, bits: int) -> Encoded:
    """Codes are truncated. A value that mirrors the peak would be one past the last."""
    codes = np.minimum(unrounded, np.float32(2**bits - 1)).astype(np.uint8)
    nibbles = _pack(codes & 15, bits=4, run=16)
    if bits == 4:
        return {"nibbles": nibbles}
    return {"nibbles": nibbles, "fifth_bits": np.packbits(codes >> 4, axis=1, bitorder="little").view("<u4")}


def _pack(codes: Array, bits: int, run: int) -> Array:
    """The inverse of `bits.unpack`."""
    planes = codes.reshape(len(codes), -1, 8 // bits, run)
    packed = sum(planes[:, :, index] << bits * index for index in range(8 // bits))
    return np.reshape(packed, (len(codes), -1))


def _pack_trits(codes: Array, count: int) -> Array:
    """The inverse of `ternary.trits`: five base-3 digits as a fraction of 256, rounded up."""
    planes = codes.reshape(len(codes), count, -1).astype(np.uint16)
    number = sum(planes[:, index] * 3 ** (4 - index) for index in range(count))
    return np.asarray((number * 256 + 242) // 243)
