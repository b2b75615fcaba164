"""The level of a figure over several runs, and when it left that level.

A series has a value for each run, oldest first, and lower is better. Times are given as logarithms.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from statistics import median, median_low

# The median of so many runs in a row is not moved by one that was lucky or disturbed.
_WINDOW = 3
# Runs within so many standard deviations of the best window belong to its level.
_BAND = 2
# By how many standard deviations the last one, two, three, or four runs must all exceed the level.
# They leave room for a level that lies low by chance. tests/scripts/planted_histories.py shows their effect.
_REACHES = (4, 3, 2.6, 2.4)
# Fewer runs cannot tell noise from a change.
_LEAST_RUNS = 4
# The mean square of a zigzag among normal values, in variances.
_ZIGZAG_VARIANCE = 0.78
# A night that lies a fifth outside its neighbours is an accident, unless over one in ten do.
_ODD = math.log(1.2)
# A few zigzags may all be small by chance, so up to this much noise is also read from the differences.
_MOST_FROM_DIFFERENCES = 0.05
# One run is a step if it brought this share of the whole rise. Of two equal rises, neither is.
_STEP_SHARE = 0.6


@dataclass(frozen=True)
class Onset:
    """The run that made a step, or the first run of a creep."""

    index: int
    is_step: bool


def scatter(costs: Sequence[float]) -> float | None:
    """The standard deviation of a time's logarithm between runs."""
    if len(costs) < _LEAST_RUNS:
        return None
    return max(_by_zigzags(costs), min(_by_differences(costs), _MOST_FROM_DIFFERENCES))


def _by_zigzags(costs: Sequence[float]) -> float:
    """How far runs lie outside their two neighbours. Noise comes back, but a step or a creep does not."""
    threes = zip(costs, costs[1:], costs[2:], strict=False)
    zigzags = sorted(abs(three[1] - median(three)) for three in threes)
    accidents = min(sum(zigzag > _ODD for zigzag in zigzags), max(len(zigzags) // 10, 1))
    usual = zigzags[: len(zigzags) - accidents]
    return math.hypot(*usual) / math.sqrt(len(usual) * _ZIGZAG_VARIANCE)


def _by_differences(costs: Sequence[float]) -> float:
    """How the differences vary about their trend, without the largest, which may be a step."""
    differences = [after - before for before, after in pairwise(costs)]
    trend = median(differences)
    *usual, _ = sorted(abs(difference - trend) for difference in differences)
    return math.hypot(*usual) / math.sqrt(len(usual) - 1)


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


def caution(benchmarks: int) -> float:
    """The factor on the noise under which chance blames one of so many as seldom as one alone."""
    return math.sqrt(1 + 2 * math.log(max(benchmarks, 1)) / _REACHES[0] ** 2)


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
