"""How far codes are from the nearest: under the stored scales, and under any."""

import numpy as np

from tensorproof.conformance.compare.quantized.stored import Stored, largest_by
from tensorproof.reference.dtypes.blocks.terms import Array

# Each round of the search keeps two thirds of an interval, so these leave a millionth.
_ROUNDS = 38
# What another scale may be, as a multiple of the stored one.
_FACTORS = (0.25, 4.0)


def excess(stored: Stored) -> Array:
    """How much farther each code is than the nearest, in steps between levels."""
    low, high = stored.usual
    is_usual = (stored.codes >= low) & (stored.codes <= high)
    targets = np.where(is_usual, stored.targets.clip(low, high), stored.targets)
    below, above = stored.neighbours(targets)
    least = np.minimum(np.abs(targets - below), np.abs(targets - above))
    return np.asarray((np.abs(targets - stored.codes) - least) / (above - below))


def explained_excess(stored: Stored) -> Array:
    """Moving a weight towards one level takes it as far from the other, so the wobble counts twice."""
    return np.asarray(2 * stored.wobble / np.abs(stored.scale * stored.steps))


def fits_other_scales(stored: Stored, far: Array) -> bool:
    """Whether each group with such a code has some scale and offset under which all its codes are nearest."""
    levels, chosen = stored.levels, np.isin(stored.groups, stored.groups[far])
    assert levels is not None
    groups, targets = np.unique(stored.groups[chosen], return_inverse=True)[1], stored.targets[chosen]
    edges = np.concatenate([[-np.inf], (levels[1:] + levels[:-1]) / 2, [np.inf]])
    index = np.searchsorted(levels, stored.codes[chosen])
    slack = 2.0**-10 * stored.steps[chosen]
    lowest, highest = edges[index] - slack, edges[index + 1] + slack

    def overshoot(factors: Array) -> Array:
        """By how much each group misses. It is convex in the factor, so thirds find its least."""
        moved = targets * factors[groups]
        under, over = largest_by(groups, lowest - moved), largest_by(groups, moved - highest)
        return under + over if stored.has_offsets else np.maximum(under, over)

    left, right = (np.full(groups.max() + 1, end) for end in _FACTORS)
    for _ in range(_ROUNDS):
        first, second = (2 * left + right) / 3, (left + 2 * right) / 3
        is_left = overshoot(first) < overshoot(second)
        left, right = np.where(is_left, left, first), np.where(is_left, second, right)
    return bool((overshoot(left) <= 0).all())


def is_least_squares(stored: Stored) -> Array:
    """Whether each element's scale is the best for its group's codes, as the error is then normal to them."""
    # A scale multiplies the code, or with a zero point the code less that.
    factors = (stored.codes, stored.values / stored.scale)
    errors = stored.weights - stored.values
    fits = [np.abs(stored.mean(errors * it)) <= stored.mean(stored.wobble * np.abs(it)) for it in factors]
    return np.asarray(np.any(fits, axis=0))


def randomness(stored: Stored) -> float:
    """The error of unbiased random rounding under these scales, over that of rounding to nearest."""
    below, above = (np.abs((it - stored.targets) * stored.scale) for it in stored.neighbours(stored.targets))
    return float(np.sqrt((below * above).sum() / np.square(np.minimum(below, above)).sum()))
