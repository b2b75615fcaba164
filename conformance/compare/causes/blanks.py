"""Causes of output that is blank: zero, or the NaN with which `out` was filled."""

from math import lgamma, log

import numpy as np

from tensorproof.conformance.compare.causes.shared_causes import ALL_NAN, ALL_ZERO, LOST_TAIL, worded
from tensorproof.conformance.core.results import Cause
from tensorproof.reference.dtypes.blocks.terms import Array
from tensorproof.reference.text import counted

# A pattern counts if a random choice of as many members would form it less often than this.
_CHANCE = 1e-3


def is_beyond_chance(chosen: int, among: int, patterns: int = 1) -> bool:
    """Whether it means something that the `chosen` members form one of so many `patterns`."""
    choices = lgamma(among + 1) - lgamma(chosen + 1) - lgamma(among - chosen + 1)
    return log(patterns) - choices < log(_CHANCE)


def all_blank(got: Array) -> Cause | None:
    if not got.any():
        return ALL_ZERO
    return ALL_NAN if np.isnan(got).all() else None


def lost_tail(got: Array, wrong: Array) -> Cause | None:
    """Both arrays are in the rows that the subject was given. All from the first wrong element is blank."""
    column = int(wrong.any(axis=0).argmax())
    if column and len(got) > 1 and all_blank(got[:, column:]):
        lost = counted(got.shape[1] - column, "element")
        return worded(LOST_TAIL, f"a lost tail: the last {lost} of each row went unwritten")
    start = int(wrong.argmax())
    if start and all_blank(got.ravel()[start:]):
        lost = counted(got.size - start, "element")
        return worded(LOST_TAIL, f"a lost tail: the last {lost} went unwritten")
    return None


def zeroed_scales(scales: Array, wrong: Array, zeroed: Array, telling: Array, run: int = 0) -> Cause | None:
    """Find a range of scale magnitudes that holds all wrong elements, and only such as are `zeroed`.

    The arrays have one shape. `telling` marks the elements that would show it if their scale became zero.
    `run` is the number of elements under one scale, if they are consecutive.
    """
    if not zeroed[wrong].all():
        return None
    magnitudes = np.abs(scales)
    low, high = magnitudes[wrong].min(), magnitudes[wrong].max()
    inside = (magnitudes >= low) & (magnitudes <= high)
    if (inside & telling & ~zeroed).any():
        return None
    lost, kept = len(np.unique(magnitudes[wrong])), len(np.unique(magnitudes[telling & ~zeroed]))
    ranges = kept + 1
    if run and kept:
        # Runs that have the same scale are so many more witnesses.
        lost, kept = (int(where.reshape(-1, run).any(axis=1).sum()) for where in (wrong, telling & ~zeroed))
    if not is_beyond_chance(lost, lost + kept, patterns=ranges):
        return None
    span = f"magnitudes from {_magnitude(low)} to {_magnitude(high)}"
    if low == high:
        span = f"the magnitude {_magnitude(low)}, which is all that this input has of it"
    return Cause("scale-range-zeroed", f"scales in this range become zero: {span}")


def _magnitude(value: float) -> str:
    fraction, exponent = np.frexp(value)
    return f"2**{exponent - 1}" if fraction == 0.5 else f"{value:.6g}"
