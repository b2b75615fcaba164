"""The level of a figure over several runs, and when it left that level.

A series has a value for each run, oldest first, and lower is better. Times are given as logarithms.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from statistics import fmean, median, median_low

# The median of so many runs in a row is not moved by one that was lucky or disturbed.
_WINDOW = 3
# Runs within so many standard deviations of the best window belong to its level.
_BAND = 2
# By how many standard deviations the last one, two, three, or four runs must all exceed the level.
# Chance does the first once in 30,000 times, which suits hundreds of benchmarks. The others leave room
# for a level that lies low by chance. tests/scripts/planted_histories.py shows their effect.
_REACHES = (4, 3, 2.6, 2.4)
# Fewer differences cannot tell noise from a change.
_LEAST_DIFFERENCES = 3
# The median deviation of the differences of normal values, in standard deviations: 0.6745 * sqrt(2).
_MEDIAN_DEVIATION = 0.954
# A difference of so many standard deviations between runs is a change or an accident, and no noise.
_OUTLIER = 4
# The same for the oddest night. It is judged by the rest, which are calmer than all together.
_SPIKE = 8
# The square of a larger figure could overflow.
_LARGEST = 1e100
# One run is a step if it brought this share of the whole rise. Of two equal rises, neither is.
_STEP_SHARE = 0.6


@dataclass(frozen=True)
class Onset:
    """The run that made a step, or the first run of a creep."""

    index: int
    is_step: bool


def scatter(series: Sequence[float]) -> float | None:
    """The standard deviation between runs, which a step, a steady creep or one odd night does not add to."""
    values = [value for value in series if abs(value) < _LARGEST]
    spikes = [abs(three[1] - median(three)) for three in zip(values, values[1:], values[2:], strict=False)]
    if spikes:
        # An odd night makes two large differences, and in a short history those would pass for the rule.
        odd = spikes.index(max(spikes)) + 1
        calmer = _scatter(values[:odd] + values[odd + 1 :])
        if calmer is not None and max(spikes) > _SPIKE * calmer:
            return calmer
    return _scatter(values)


def _scatter(values: list[float]) -> float | None:
    differences = [after - before for before, after in pairwise(values)]
    if len(differences) < _LEAST_DIFFERENCES:
        return None
    # A creep shows in both averages. A step moves only the mean, and a zigzag only the median.
    slope = median([0, fmean(differences), median(differences)])
    deviations = [abs(difference - slope) for difference in differences]
    rough = median(deviations) / _MEDIAN_DEVIATION
    # A median is safe but unsteady, so it only picks the differences that count.
    usual = [deviation for deviation in deviations if deviation <= _OUTLIER * rough]
    return math.sqrt(sum(deviation**2 for deviation in usual) / max(len(usual) - 1, 1) / 2)


def level_of(series: Sequence[float], noise: float) -> int:
    """The index of a typical run at the best level that the series kept.

    The median of all runs would follow a slowdown that lasts, and in time accept it.
    """
    starts = range(max(len(series) - _WINDOW, 0) + 1)
    best = min(median_low(series[start : start + _WINDOW]) for start in starts)
    return series.index(median_low(value for value in series if value <= best + _BAND * noise))


def stands_out(series: Sequence[float], level: float, noise: float) -> bool:
    """Whether the last runs exceed the level by more than chance. The more of them, the less is needed."""
    floors = accumulate(reversed(series), min)
    return any(floor - level > reach * noise for floor, reach in zip(floors, _REACHES, strict=False))


def onset_of(series: Sequence[float], level: float, noise: float, least_step: float = math.inf) -> Onset:
    """How the series came to end above its level. A jump of `least_step` is a step, whatever its share."""
    # The lowest value from each run on. A disturbed night leaves no trace in it.
    floors = [max(floor, level) for floor in accumulate(reversed(series), min)][::-1]
    jumps = [after - before if after > before else 0 for before, after in pairwise(floors)]
    margin = min(noise, (floors[-1] - level) / 2)
    first = next(index for index, floor in enumerate(floors) if floor - level > margin)
    # In a short history, the level may itself be a part of the creep.
    while first > 1 and series[first - 1] - series[first - 2] > _BAND * noise:
        first -= 1
    jump, rise = max(jumps), floors[-1] - min(level, series[first - 1])
    if jump >= _STEP_SHARE * rise or jump > max(least_step, _REACHES[0] * noise):
        return Onset(jumps.index(jump) + 1, is_step=True)
    return Onset(first, is_step=False)
