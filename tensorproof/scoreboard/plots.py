"""What the two kinds of plot show, and where on logarithmic axes it lies."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from statistics import median_low

from tensorproof.scoreboard.contenders import Contender
from tensorproof.scoreboard.records import Entry, Timing, plausible

_MOST_TICKS = 5
_GROUPS = {
    "bench.open.": "Opening a header",
    "bench.load.": "Loading",
    "bench.save.": "Writing",
    "bench.decode.": "Decoding",
    "bench.matmul.": "Matrix products",
    "bench.codec.": "Codecs",
    "bench.optimizer.": "Optimizers",
    "": "Other benchmarks",
}
_BITS, _ERROR = "bits_per_element", "relative_rms_error"


@dataclass(frozen=True)
class Axis:
    """From one power of two or of ten to another."""

    base: int
    low: int
    high: int

    @classmethod
    def around(cls, values: Iterable[float], base: int = 10) -> "Axis":
        powers = [math.log(value, base) for value in values] or [0]
        return cls(base, math.ceil(min(powers)) - 1, math.floor(max(powers)) + 1)

    @property
    def ticks(self) -> list[float]:
        step = math.ceil((self.high - self.low) / _MOST_TICKS)
        return [float(self.base) ** power for power in range(self.low, self.high + 1, step)]

    def place(self, value: float) -> float:
        """In hundredths of the axis."""
        return round(100 * (math.log(value, self.base) - self.low) / (self.high - self.low), 2)


@dataclass(frozen=True)
class Speed:
    contender: Contender
    entry: Entry
    timing: Timing


@dataclass(frozen=True)
class SpeedRow:
    """One benchmark, by each contender that ran it."""

    id: str
    speeds: list[Speed]

    @property
    def label(self) -> str:
        """The id without what the plot's title says."""
        return self.id.removeprefix(next(start for start in _GROUPS if self.id.startswith(start)))

    @property
    def copy_rate(self) -> float | None:
        """Each contender measured its own copy; the plot marks the middle one."""
        rates = [it.timing.copy_rate for it in self.speeds if it.timing.copy_rate]
        return median_low(rates) if rates else None


@dataclass(frozen=True)
class SpeedPlot:
    title: str
    rows: list[SpeedRow]

    @property
    def contenders(self) -> list[Contender]:
        return sorted({it.contender for row in self.rows for it in row.speeds}, key=lambda it: it.number)

    @property
    def has_flops(self) -> bool:
        return any(it.timing.flops for row in self.rows for it in row.speeds)

    @property
    def axis(self) -> Axis:
        timings = [it.timing for row in self.rows for it in row.speeds]
        return Axis.around(rate for it in timings for rate in (it.rate, it.copy_rate) if rate)


@dataclass(frozen=True)
class CodecPoint:
    contender: Contender
    codec: str
    bits: float
    error: float


class Scatter:
    """`marks` has each point's place from the left and the top, and whether its name has room."""

    def __init__(self, points: Sequence[CodecPoint]) -> None:
        self.bits = Axis.around((it.bits for it in points), base=2)
        self.errors = Axis.around(it.error for it in points if it.error)
        self.marks: list[tuple[CodecPoint, float, float, bool]] = []
        for point in points:
            left = self.bits.place(point.bits)
            top = round(100 - self.errors.place(point.error), 2) if point.error else 100
            is_crowded = any(
                named and abs(x - left) < 30 and abs(y - top) < 4 for _, x, y, named in self.marks
            )
            self.marks.append((point, left, top, not is_crowded))


def speed_plots(contenders: Sequence[Contender]) -> list[SpeedPlot]:
    """A plot has one kind of work on one kind of hardware, since a GPU has another copy limit."""
    groups: dict[tuple[int, str], dict[str, list[Speed]]] = defaultdict(lambda: defaultdict(list))
    for contender in contenders:
        for report in contender.reports:
            for entry in report.entries.values():
                if timing := entry.timing:
                    groups[_group(entry, report.environment)][entry.id].append(
                        Speed(contender, entry, timing)
                    )
    return [
        SpeedPlot(title, [SpeedRow(*row) for row in rows.items()])
        for (_, title), rows in sorted(groups.items())
    ]


def _group(entry: Entry, environment: dict[str, str]) -> tuple[int, str]:
    order, title = next(
        (n, it) for n, (start, it) in enumerate(_GROUPS.items()) if entry.id.startswith(start)
    )
    if "/into" in entry.id:
        title += ", writing into a buffer"
    if entry.execution == "device":
        return order, f"{title}, on {environment.get('gpu', 'a GPU')}"
    where = environment.get("cpu", "a CPU") + f" ({entry.execution})" * bool(entry.execution)
    return order, f"{title}, on {where}"


def codec_points(contenders: Sequence[Contender]) -> list[CodecPoint]:
    return sorted((it for contender in contenders for it in _codecs_of(contender)), key=lambda it: it.bits)


def _codecs_of(contender: Contender) -> Iterator[CodecPoint]:
    for entry in contender.entries.values():
        bits, error = plausible(entry.measurements.get(_BITS)), entry.measurements.get(_ERROR)
        if entry.id.startswith("codec.") and bits and error is not None and (error == 0 or plausible(error)):
            yield CodecPoint(contender, entry.id.partition("/")[2] or entry.id, bits, error)
