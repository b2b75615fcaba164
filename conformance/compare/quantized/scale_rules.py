"""The rule by which a quantizer chose its scales. Sound ones differ, so it is named and not judged."""

from collections.abc import Callable

import numpy as np

from tensorproof.conformance.compare.quantized.laws import Trial
from tensorproof.conformance.compare.quantized.stored import Stored, is_power_of_two
from tensorproof.reference.dtypes.blocks.terms import Array


def _floor(numbers: Array | float) -> Array:
    """The power of two at or below each number."""
    return np.asarray(np.ldexp(0.5, np.frexp(numbers)[1]))


def _ceiling(numbers: Array) -> Array:
    return np.where(is_power_of_two(numbers), numbers, 2 * _floor(numbers))


def _even(peaks: Array, levels: Array) -> Array:
    """The peak is first rounded to the precision of a code."""
    half_step = (levels[-1] - levels[-2]) / 2 / _floor(levels[-1])
    return np.asarray(_floor(peaks + half_step * _floor(peaks)) / _floor(levels[-1]))


# From the peaks and the levels. The first is the OCP's, and the first four have torchao's names.
POWER_RULES: dict[str, Callable[[Array, Array], Array]] = {
    "floor": lambda peaks, levels: _floor(peaks) / _floor(levels[-1]),
    "rceil": lambda peaks, levels: _ceiling(peaks / levels[-1]),
    "even": _even,
    "ceil": lambda peaks, levels: _ceiling(peaks) / _floor(levels[-1]),
    "ratio rounded": lambda peaks, levels: _floor(peaks / levels[-1] * np.sqrt(2)),
    "ratio rounded down": lambda peaks, levels: _floor(peaks / levels[-1]),
}


def scale_rule(trial: Trial) -> str:
    """Such as `floor (peak/scale 4 to 7.98)`, or nothing if no group shows it."""
    stored = trial.stored
    _, firsts = np.unique(stored.groups, return_index=True)
    firsts = firsts[(trial.judged & (stored.scale != 0)).flat[firsts]]
    if stored.levels is None or not len(firsts):
        return ""
    scales, rounding = np.abs(stored.scale.flat[firsts]), stored.scale_rounding.flat[firsts]
    extents = extents_of(stored).flat[firsts]
    ratios, word = extents / scales, "range" if stored.has_offsets else "peak"
    seen = f"{word}/scale {' to '.join(dict.fromkeys(f'{it:.3g}' for it in (ratios.min(), ratios.max())))}"
    if is_power_of_two(scales).all():
        names = [name for name, rule in POWER_RULES.items() if (rule(extents, stored.levels) == scales).all()]
        return f"{' or '.join(names) or 'other powers of two'} ({seen})"
    # Divisors such as 127.5 are usual.
    divisor = round(2 * float(np.median(ratios))) / 2
    if divisor and (np.abs(extents / divisor - scales) <= 2 * rounding + scales * 2.0**-20).all():
        return f"{'min-max' if stored.has_offsets else 'absmax'} ({word}/scale {divisor:g})"
    return f"other ({seen})"


def extents_of(stored: Stored) -> Array:
    """What the levels of each element's group must cover: its range, or without offsets its peak."""
    if stored.has_offsets:
        return np.asarray(stored.largest(stored.weights) + stored.largest(-stored.weights))
    return stored.peaks
