"""What any sound quantizer does. docs/quantizers.md gives the measurements behind each limit."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tensorproof.conformance.compare.quantized.codes import (
    excess,
    explained_excess,
    fits_other_scales,
    is_least_squares,
    randomness,
)
from tensorproof.conformance.compare.quantized.stored import Stored
from tensorproof.conformance.core.results import Finding, Outcome
from tensorproof.reference.dtypes.blocks.terms import Array

ERROR = "relative_rms_error"
# In steps between levels. Sound quantizers reach 0.075, and cutting off in place of rounding reaches 1.
EXCESS_LIMIT = 0.25
# A weighted fit may move a scale after the codes are chosen. ggml's then leave up to 0.15% of the codes
# beyond the limit, and 3 in a small input. Codes for a range of 7.5 under scales for 8 leave 9%.
_REFITTED_SHARE, _REFITTED_COUNT = 0.005, 4
# Sound scale rules reach 1.3 times the figure, and using half the range 1.9 times.
ERROR_FACTOR = 1.5
# Rounding at random has 1.41 times the error on gaussian weights, so this makes 1.77. Cutting off has 1.9.
_OVER_RANDOM = 1.25
# Many quantizers keep a scale above some epsilon, so a group with a smaller peak may be coarse, or zero.
ORDINARY_PEAK = 2.0**-11
# Twice the smallest E4M3 scale, times the largest 4-bit float. Below it, rounding a scale clips by a third.
LEAST_UNDER_E4M3 = 6 * 2.0**-8
# A sign and a mean leave a lone outlier among 128 zeros a twelfth of its RMS.
_LOST = 1 / 32


@dataclass(frozen=True, eq=False, kw_only=True)
class Trial:
    """One result, and what it is held to."""

    stored: Stored
    # The error of a sound quantizer on such weights, where it is known.
    figure: float | None
    # For each element, the largest magnitude that its scales must reach.
    reach: Array
    # The widest step between levels that just reach so far, as a share of the reach.
    step: float
    # A smaller reach is below what the format's scales resolve.
    least_reach: float = ORDINARY_PEAK
    compensates_error: bool = False
    # Names an element by its flat index.
    place: Callable[[int], str]

    @cached_property
    def limit(self) -> float | None:
        if self.figure is None:
            return None
        factor = ERROR_FACTOR
        if self.compensates_error and self.stored.levels is not None:
            factor = float(np.fmax(factor, _OVER_RANDOM * randomness(self.stored)))
        # Zeros have an error of 100%, which the limit of the coarsest types must stay below.
        return min(factor * self.figure, (2 + self.figure) / 3 if self.figure < 1 else np.inf)

    @cached_property
    def judged(self) -> Array:
        return np.asarray(self.reach >= max(self.least_reach, ORDINARY_PEAK))

    @cached_property
    def far_codes(self) -> Array:
        """The elements whose code is no nearest one under the stored scales."""
        stored = self.stored
        if stored.levels is None or self.compensates_error:
            return np.zeros(stored.weights.shape, bool)
        far = ~(excess(stored) <= np.fmax(EXCESS_LIMIT, explained_excess(stored))) & self.judged
        return np.zeros_like(far) if far.any() and _are_refitted(stored, far) else np.asarray(far)

    @property
    def is_too_coarse(self) -> bool:
        return self.limit is not None and not self.stored.error <= self.limit

    @cached_property
    def spoiled(self) -> Array:
        """The elements of groups that are lost, off by a step or cut short. A few hardly move the error."""
        stored, step = self.stored, self.step * self.reach
        # Beside an outlier under the same outer scale, a group may rightly vanish.
        is_lost = (stored.rms(stored.values) < _LOST * stored.rms(stored.weights)) & (
            stored.peaks >= np.minimum(step, self.reach)
        )
        errors = np.abs(stored.values - stored.weights)
        is_off = ~(stored.rms(errors) <= step + stored.rms(stored.wobble))
        # Clipping pays only while it costs less than all the rounding of the group, a twelfth of each square.
        is_cut = stored.largest(errors) > np.maximum(self.reach / 2, step * np.sqrt(stored.sizes / 12))
        return np.asarray((is_lost | is_off | is_cut) & self.judged)

    def worst_rows(self, count: int) -> range:
        """The run of so many rows, from a multiple of that, which holds the largest error."""
        errors = np.abs(self.stored.values - self.stored.weights)
        start = int(errors.argmax()) // errors.shape[1] // count * count
        return range(start, min(start + count, len(errors)))

    @property
    def is_sound(self) -> bool:
        return not (self.is_too_coarse or self.far_codes.any() or self.spoiled.any())


def _are_refitted(stored: Stored, far: Array) -> bool:
    """Whether these codes were nearest until their scales were fitted to them."""
    if not stored.may_be_refitted:
        return False
    are_few = (far & ~is_least_squares(stored)).sum() <= max(_REFITTED_COUNT, _REFITTED_SHARE * far.size)
    return bool(are_few) and fits_other_scales(stored, far)


def finding_of(trial: Trial) -> Finding:
    """By the first law that is broken. The cause is left to the caller."""
    stored = trial.stored
    error = f"the relative RMS error is {stored.error:.2%}"
    passed = Finding(Outcome.PASS, error, measurements={ERROR: stored.error}) if trial.limit else None
    failed = Finding(Outcome.WRONG_VALUE, measurements=passed.measurements if passed else {})
    if (far := trial.far_codes).any():
        worst = f"by up to {excess(stored)[far].max():.3g} steps"
        headline = f"{far.sum():,} of {far.size:,} codes are not the nearest under the stored scales, {worst}"
        failed = replace(failed, headline=headline, symptom="not-nearest")
        return failed.adding(first=_first_far_code(trial), error=error if passed else "")
    if trial.is_too_coarse:
        headline = f"{error}; the limit is {trial.limit:.2%}, as a sound quantizer has {trial.figure:.2%}"
        return replace(failed, headline=headline, symptom="error")
    if (spoiled := trial.spoiled).any():
        count, whole = (len(np.unique(groups)) for groups in (stored.groups[spoiled], stored.groups))
        headline = (
            f"{count:,} of {whole:,} groups under one scale are lost, off by a whole step, or cut short"
        )
        in_first = stored.groups == stored.groups[spoiled][0]
        at = int((np.abs(stored.values - stored.weights) * in_first).argmax())
        return replace(failed, headline=headline, symptom="groups").adding(first=stored_as(trial, at))
    return passed or Finding(Outcome.PASS)


def stored_as(trial: Trial, at: int) -> str:
    weight, value = trial.stored.weights.flat[at], trial.stored.values.flat[at]
    return f"{trial.place(at)}: {weight:.6g} is stored as {value:.6g}"


def _first_far_code(trial: Trial) -> str:
    stored, at = trial.stored, int(trial.far_codes.argmax())
    better = stored.nearest(stored.targets.flat[at]) * stored.scale.flat[at] + stored.offset.flat[at]
    return f"{stored_as(trial, at)}, but its scale has the level {better:.6g}"
