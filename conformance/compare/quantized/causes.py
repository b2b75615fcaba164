"""Why a quantizer breaks a law although its layout is right. A cause must predict every code."""

from collections.abc import Iterator

import numpy as np

from tensorproof.conformance.compare.causes import shared_causes as shared
from tensorproof.conformance.compare.causes.blanks import all_blank
from tensorproof.conformance.compare.causes.shared_causes import sole, worded
from tensorproof.conformance.compare.quantized.codes import explained_excess, fits_other_scales
from tensorproof.conformance.compare.quantized.laws import Trial
from tensorproof.conformance.compare.quantized.scale_rules import extents_of
from tensorproof.conformance.compare.quantized.stored import Stored
from tensorproof.conformance.core.results import Cause
from tensorproof.reference.dtypes.blocks.terms import Array

# Fewer wrong codes than this fit one guess or another by chance.
_TELLING = 8


def rounding_cause(trial: Trial) -> Cause | None:
    """A faulty way to choose codes under the stored scales."""
    stored = trial.stored
    if cause := all_blank(stored.values):
        return cause
    if trial.far_codes.sum() < _TELLING:
        return None
    # A weight within the wobble of a boundary may have gone either way.
    slack = (explained_excess(stored) + 2.0**-10) * stored.steps / 2
    readings = [stored.targets + side * slack for side in (-1, 0, 1)]
    telling = trial.judged & (stored.scale != 0)
    return sole(
        guesses[0][0]
        for guesses in zip(*(_faulty_codes(stored, targets) for targets in readings), strict=True)
        if np.any([codes == stored.codes for _, codes in guesses], axis=0)[telling].all()
    )


def scale_cause(trial: Trial) -> Cause | None:
    if trial.stored.levels is None or trial.compensates_error:
        return None
    if not trial.far_codes.any():
        return _size_cause(trial)
    if trial.far_codes.sum() < _TELLING or not fits_other_scales(trial.stored, trial.far_codes):
        return None
    text = "the codes were chosen under other scales or offsets than those stored, as before they are rounded"
    return Cause("codes-of-other-scale", text)


def _faulty_codes(stored: Stored, targets: Array) -> Iterator[tuple[Cause, Array]]:
    """What each faulty quantizer would store, under the same scales."""
    levels = stored.levels
    assert levels is not None
    nearest = stored.nearest(targets)
    down = levels[(np.searchsorted(levels, targets, "right") - 1).clip(0)]
    up = levels[np.searchsorted(levels, targets).clip(max=len(levels) - 1)]
    cut = worded(shared.TRUNCATED, "the codes are cut off, not rounded to nearest")
    yield cut, down
    yield cut, np.where(targets < 0, up, down)
    yield cut, np.where(stored.weights / stored.scale < 0, up, down)
    yield cut, stored.nearest(np.trunc(targets + 0.5))
    yield Cause("rounded-up", "the codes are rounded up, not to nearest"), up
    yield Cause("rounded-up", "the codes are rounded away from zero"), np.where(targets < 0, down, up)
    lowest, highest = stored.codes.min(), stored.codes.max()
    text = f"the codes stop at {lowest:g} and {highest:g}, short of the levels that the scales count on"
    yield Cause("codes-clamped", text), nearest.clip(lowest, highest)
    if (np.diff(levels) == 1).all():
        wrapped = (np.rint(targets) - levels[0]) % len(levels) + levels[0]
        yield Cause("codes-wrap", "a code beyond the last level wraps around; it must be clamped"), wrapped
    elif (np.diff(levels) == (least := np.diff(levels).min())).any() and 0 in levels:
        # The levels of a float are evenly spaced up to twice its smallest normal number.
        normal = levels[1:][np.diff(levels) == least].max() / 2
        flushed = worded(shared.SUBNORMALS_FLUSHED, "subnormal codes are flushed to zero")
        yield flushed, np.where(np.abs(nearest) < normal, 0, nearest)
        yield flushed, np.where(np.abs(targets) < normal, 0, nearest)


def _size_cause(trial: Trial) -> Cause | None:
    """Every code is right, so the scales are at fault. Too small ones clip, and too large ones are coarse."""
    stored, (low, high) = trial.stored, trial.stored.usual
    wrong = trial.judged if trial.is_too_coarse else trial.spoiled
    squares = np.square(stored.values - stored.weights) * wrong
    if squares[stored.scale == 0].sum() > squares.sum() / 2:
        return Cause("scales-zero", "groups of ordinary weights have a scale of 0")
    is_clipped = np.abs(stored.targets - stored.codes) > stored.steps / 2
    # At 1.5 times the figure, five ninths of the squares are in excess.
    if squares[is_clipped].sum() > squares.sum() / 2:
        fault = "too small, or the offsets misplaced" if stored.has_offsets else "too small"
        return Cause("scales-too-small", f"the scales are {fault}: most of the error is from clipped weights")
    used = extents_of(stored) / np.abs(stored.scale) / (high - low if stored.has_offsets else stored.top)
    if squares[used < 2 / 3].sum() > squares.sum() * 0.9:
        text = f"the scales are too large: the weights fill {np.median(used[wrong]):.0%} of the codes' range"
        return Cause("scales-too-large", text)
    return None
