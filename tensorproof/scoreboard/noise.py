"""Telling a change in a benchmark's time from the noise of the machine."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from tensorproof.scoreboard.records import Timing

# The standard error of a median is about 0.93 IQR / sqrt(n). Three suit a run of many benchmarks.
_REACH = 3 * 0.93


@dataclass(frozen=True)
class Slowdown:
    """The ratios of the median and of the best times, and the share that noise could explain."""

    ratio: float
    best_ratio: float
    noise: float

    def is_real(self, threshold: float) -> bool:
        """Noise spares some rounds, but slower code does not, so the best one must be slower too."""
        return self.ratio > 1 + max(threshold, self.noise) and self.best_ratio > 1 + threshold / 2


def slowdown(old: Timing, new: Timing) -> Slowdown:
    scale = work_ratio(old, new)
    noise = (1 + _scatter(old, new) + new.waiting / 2) * _drift(old, new) - 1
    return Slowdown(new.median / old.median * scale, new.best / old.best * scale, noise)


def work_ratio(old: Timing, new: Timing) -> float:
    """Times count by the byte, since a slow subject may have been given a smaller input."""
    if old.flops and new.flops:
        # A part of a layer gets the whole of x, so a product's bytes do not shrink as its work does.
        return old.flops / new.flops
    return old.size / new.size if old.size and new.size else 1


def costs(timings: Sequence[Timing]) -> list[float]:
    """The logarithm of the time that each would have taken for the work of the last."""
    return [math.log(timing.median * work_ratio(timings[-1], timing)) for timing in timings]


def _scatter(old: Timing, new: Timing) -> float:
    """Rounds are not independent, so no number of them brings this below half the mean spread."""
    error = math.hypot(*(it.spread / math.sqrt(it.rounds) for it in (old, new)))
    return max(_REACH * error, (old.spread + new.spread) / 4)


def _drift(old: Timing, new: Timing) -> float:
    """How much slower the machine itself was. Memory matters as far as the subject nears the copy's rate."""
    processor = max(new.probe / old.probe, 1) if old.probe and new.probe else 1
    processor = 1 + (processor - 1) * (1 - old.idle)
    memory = old.copy_rate / new.copy_rate if old.copy_rate and new.copy_rate else 1
    queue = (1 - old.waiting) / (1 - new.waiting)
    return max(processor * queue, 1 + (memory - 1) * min(old.share or 1, 1), 1)
