"""Weights beside what a quantizer made of them, whatever the format."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tensorproof.reference.dtypes.blocks.terms import Array


@dataclass(frozen=True, eq=False, kw_only=True)
class Stored:
    """Each value is `code * scale + offset`. Arrays are float64 in the weights' shape, unless it is said."""

    weights: Array
    values: Array
    codes: Array
    scale: Array
    offset: Array
    # What a code can be, in rising order. None if one index chooses several codes at once.
    levels: Array | None
    # The lowest and highest level that a quantizer must use. Many leave out -128, and a ternary type's +2.
    usual: tuple[float, float]
    # The number of each element's group, which shares a scale and an offset.
    groups: Array
    # Whether groups have offsets of their own, so that the levels need cover only their range.
    has_offsets: bool
    # A scale of 16 bits or more is fine enough to be fitted to codes that are chosen already.
    may_be_refitted: bool
    # The most that each scale moved when it was rounded to its type.
    scale_rounding: Array
    # How far the levels may have lain from these when the codes were chosen.
    wobble: Array

    @cached_property
    def error(self) -> float:
        """The relative RMS error."""
        return relative_error(self.weights, self.values)

    @cached_property
    def peaks(self) -> Array:
        """The largest magnitude in each element's group."""
        return self.largest(np.abs(self.weights))

    @cached_property
    def sizes(self) -> Array:
        """The number of elements in each element's group."""
        return np.asarray(np.bincount(self.groups.ravel())[self.groups])

    @cached_property
    def targets(self) -> Array:
        """The weights in units of the codes. Under a scale of 0, any code is as good as another."""
        targets = self.codes.copy()
        np.divide(self.weights - self.offset, self.scale, out=targets, where=self.scale != 0)
        return targets

    @cached_property
    def steps(self) -> Array:
        """The distance between the levels around each target."""
        below, above = self.neighbours(self.targets)
        return np.asarray(above - below)

    @property
    def top(self) -> float:
        return max(-self.usual[0], self.usual[1])

    def largest(self, numbers: Array) -> Array:
        """Of each element's group."""
        return np.asarray(largest_by(self.groups.ravel(), numbers.ravel())[self.groups])

    def mean(self, numbers: Array) -> Array:
        """Of each element's group."""
        return np.asarray(np.bincount(self.groups.ravel(), numbers.ravel())[self.groups] / self.sizes)

    def rms(self, numbers: Array) -> Array:
        return np.asarray(np.sqrt(self.mean(np.square(numbers))))

    def nearest(self, targets: Array) -> Array:
        assert self.levels is not None
        return np.asarray(self.levels[np.searchsorted((self.levels[1:] + self.levels[:-1]) / 2, targets)])

    def neighbours(self, targets: Array) -> tuple[Array, Array]:
        """The two levels around each target, or the two at the end that it is beyond."""
        assert self.levels is not None
        above = np.searchsorted(self.levels, targets).clip(1, len(self.levels) - 1)
        return self.levels[above - 1], self.levels[above]


def largest_by(groups: Array, numbers: Array) -> Array:
    """One number for each group."""
    largest: Array = np.full(groups.max() + 1, -np.inf)
    np.maximum.at(largest, groups, numbers)
    return largest


def relative_error(weights: Array, values: Array) -> float:
    size = np.linalg.norm(weights.astype(np.float64))
    return float(np.linalg.norm(values.astype(np.float64) - weights) / size) if size else 0.0


def widest_step(stored: Stored, has_powers_of_two: bool) -> float:
    """As a share of a peak that the levels just reach. The OCP's rule for powers of two may clip by more."""
    assert stored.levels is not None
    low, high = stored.usual
    step = float(np.diff(stored.levels).max() / ((high - low) / 2))
    return max(step, 1 - high / 2.0 ** np.frexp(high)[1]) if has_powers_of_two else step


def is_power_of_two(numbers: Array) -> Array:
    return np.asarray(np.frexp(numbers)[0] == 0.5)
