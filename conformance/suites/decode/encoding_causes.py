"""Why small floats are stored wrongly. Each guess is a faulty encoder, which must predict every element."""

from collections.abc import Iterator

import numpy as np

from tensorproof.conformance.compare.causes import shared_causes as shared
from tensorproof.conformance.compare.causes.blanks import all_blank
from tensorproof.conformance.compare.causes.plain_causes import (
    flush_limits,
    smallest_normal,
    with_leading_one,
)
from tensorproof.conformance.compare.causes.shared_causes import sole, worded
from tensorproof.conformance.compare.tolerances import equal, same_values
from tensorproof.conformance.core.results import Cause
from tensorproof.reference.declares import HALVES
from tensorproof.reference.dtypes.blocks.terms import Array
from tensorproof.reference.dtypes.byteorder import swap_bytes
from tensorproof.reference.dtypes.decode import dequantize
from tensorproof.reference.dtypes.encode import largest_code, quantize
from tensorproof.reference.dtypes.plain import rounded, value_table
from tensorproof.reference.dtypes.records import DType
from tensorproof.reference.dtypes.table import DTYPES

Guesses = Iterator[tuple[Cause, Array]]


def encoding_cause(dtype: DType, values: Array, want: Array, got: Array) -> Cause | None:
    """`want` and `got` are the flat `values` as they should be stored, and as they were."""
    with np.errstate(all="ignore"):
        if np.isnan(values).any():
            return _nan_cause(dtype, values, got)
        if equal(want, got).all():
            is_lost = any(same_values(zeros, got).all() for zeros in (want + 0, _stored(dtype, values + 0)))
            return worded(shared.ZERO_SIGN_LOST, "the sign of zero is lost") if is_lost else None
        guesses = (
            *_roundings(dtype, values, want),
            *_underflows(dtype, values, want),
            *_mix_ups(dtype, values),
        )
        fitting = [cause for cause, stored in guesses if equal(stored, got).all()]
        return sole(fitting) if fitting else all_blank(got)


def _stored(dtype: DType, values: Array) -> Array:
    return dequantize(dtype.name, quantize(dtype.name, values.astype(np.float32)))


def _nan_cause(dtype: DType, values: Array, got: Array) -> Cause | None:
    bits = values.view(np.uint32)
    if dtype.name == "BF16" and equal((bits & 0xFFFF0000).view(np.float32), got).all():
        return worded(shared.TRUNCATED, "the low bits are cut off, so NaN does not stay NaN")
    # Which NaNs are lost may depend on their bits, but on nothing else.
    lost = np.isnan(values) & ~np.isnan(got)
    _, first, kind = np.unique(bits, return_index=True, return_inverse=True)
    if lost.any() and equal(got[first][kind], got).all():
        return all_blank(got) or Cause("nan-lost", "NaN does not stay NaN")
    return None


def _roundings(dtype: DType, values: Array, want: Array) -> Guesses:
    assert dtype.floats
    levels = value_table(dtype.floats)[: largest_code(dtype.floats) + 1].astype(np.float64)
    sizes = np.abs(values).astype(np.float64)
    below = levels[np.maximum(np.searchsorted(levels, sizes, "right") - 1, 0)]
    above = levels[np.minimum(np.searchsorted(levels, sizes), len(levels) - 1)]
    is_tie = sizes - below == above - sizes
    # Ties alone do not show what becomes of the values between them.
    subject = "ties" if is_tie.all() else "values"
    yield worded(shared.TRUNCATED, f"{subject} are cut toward zero, not rounded"), np.copysign(below, values)
    away = Cause("ties-away", "ties go away from zero, not to the even code")
    yield away, np.where(is_tie, np.copysign(above, values), want)
    for half in HALVES:
        text = f"the values go through {half} first, which is rounding twice"
        narrow = rounded(values, half)
        if np.isfinite(narrow).all() or dtype.floats.specials != "none":
            yield Cause("rounded-twice", text), _stored(dtype, narrow)


def _underflows(dtype: DType, values: Array, want: Array) -> Guesses:
    flushed = worded(shared.SUBNORMALS_FLUSHED, "subnormal results are flushed to zero")
    for limit in flush_limits(dtype):
        # The test may come before the rounding or after it.
        yield flushed, np.where(np.abs(values) < limit, 0, want)
        yield flushed, np.where(np.abs(want) < limit, 0, want)
    for source in ("F32", *HALVES):
        text = f"zeros and subnormals of {source} are given a leading 1, which an exponent field of 0 lacks"
        normal = smallest_normal(DTYPES[source])
        is_small = np.abs(values) < normal
        misread = with_leading_one(rounded(np.where(is_small, values, 0), source), normal)
        yield worded(shared.LEADING_ONE, text), np.where(is_small, _stored(dtype, misread), want)


def _mix_ups(dtype: DType, values: Array) -> Guesses:
    """The right codes of another format, or in another order."""
    stored = np.frombuffer(quantize(dtype.name, values), np.uint8)
    if dtype.bits == 4:
        yield shared.NIBBLES_EXCHANGED, dequantize(dtype.name, stored >> 4 | stored << 4)
    if dtype.bits > 8:
        yield shared.BYTE_ORDER, dequantize(dtype.name, swap_bytes(dtype, stored.tobytes()))
    for name, cause in (
        (f"{dtype.name}FNUZ", shared.FN_AS_FNUZ),
        (dtype.name.removesuffix("FNUZ"), shared.FNUZ_AS_FN),
    ):
        if name in DTYPES and name != dtype.name:
            text = f"the codes are those of {name}: fn and fnuz differ by a factor of 2"
            yield worded(cause, text), dequantize(dtype.name, quantize(name, values))
