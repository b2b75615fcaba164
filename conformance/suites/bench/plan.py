"""How long to time a benchmark, and what came of it."""

import math
import statistics
from dataclasses import dataclass, field
from typing import Any

from tensorproof.generators.bench.inputs import PARTS


@dataclass(frozen=True)
class Plan:
    """The options of pytest-benchmark, under its names and with its defaults, and the size of the inputs."""

    min_rounds: int = 5
    min_time: float = 5e-6
    max_time: float = 1.0
    precision: float | None = None
    confidence: float | None = None
    warmup_iterations: int = 0
    disable_gc: bool = False
    timer: str = "time.perf_counter"
    cprofile_loops: int = 0
    disabled: bool = False
    parts: int = PARTS

    def is_precise(self, rounds: list[float]) -> bool:
        """Whether the mean is known as well as --benchmark-precision asks."""
        if not self.precision or not self.confidence or len(rounds) < 2:
            return False
        reach = statistics.NormalDist().inv_cdf((1 + self.confidence) / 2) / math.sqrt(len(rounds))
        return reach * statistics.stdev(rounds) <= self.precision * statistics.fmean(rounds)


@dataclass
class Samples:
    """The seconds of one call in each round, and of the copy that followed it. `size` is a call's bytes.

    On a CPU each round also has the time that it waited for a processor, the share of it that was spent
    asleep or on the disk, and the time of the probe after it.
    """

    size: int
    peaks: dict[str, float]
    iterations: int = 1
    rounds: list[float] = field(default_factory=list)
    copies: list[float] = field(default_factory=list)
    waits: list[float] = field(default_factory=list)
    idles: list[float] = field(default_factory=list)
    probes: list[float] = field(default_factory=list)
    # For a matrix product: a call's multiplications and additions, and the rounds of a dense one.
    flops: int = 0
    dense: list[float] = field(default_factory=list)
    # What cProfile gathered.
    profile: dict[Any, Any] | None = None

    def measurements(self) -> dict[str, float]:
        q1, median, q3 = _quartiles(self.rounds)
        figures = {
            "seconds": median,
            "seconds_min": min(self.rounds),
            "seconds_q1": q1,
            "seconds_q3": q3,
            "rounds": len(self.rounds),
            "spread": (q3 - q1) / median,
            "bytes": self.size,
            "gb_per_s": self.size / median / 1e9,
        }
        # A coarse timer may not see the copy at all.
        if copy := statistics.median(self.copies):
            figures |= {"copy_gb_per_s": self.size / copy / 1e9, "copy_share": copy / median}
        if self.flops:
            figures |= {"flops": self.flops, "gflop_per_s": self.flops / median / 1e9}
        if dense := statistics.median(self.dense or [0]):
            figures |= {"dense_gflop_per_s": self.flops / dense / 1e9, "dense_share": dense / median}
        if self.probes:
            running = statistics.median(it - wait for it, wait in zip(self.rounds, self.waits, strict=True))
            figures |= {"waiting": min(1 - running / median, 1), "probe": statistics.median(self.probes)}
            figures["idle"] = statistics.median(self.idles)
        return figures | self.peaks


def _quartiles(values: list[float]) -> list[float]:
    return statistics.quantiles(values, method="inclusive") if len(values) > 1 else values * 3
