"""Runs of one subject on one machine, and each of their figures over time."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from tensorproof.conformance.core.figures import duration
from tensorproof.scoreboard.changes import TIME, Move, compare_reports
from tensorproof.scoreboard.noise import work_ratio
from tensorproof.scoreboard.quality import figure_of
from tensorproof.scoreboard.records import Report, plausible

# Two runs read well side by side, as before and after. More would crowd out everything else.
_MOST_COLUMNS = 2
# That of `compare`, unless it is told otherwise.
_THRESHOLD = 0.1
# A drawing spans at least this share of its largest value, so that mere noise looks flat.
_LEAST_SPAN = 0.25


@dataclass(frozen=True)
class Trend:
    """A value for each run of a history, or None where the run has none."""

    case_id: str
    key: str
    values: list[float | None]
    # How `compare` judges the newest run, if it finds it worse.
    move: Move | None

    @property
    def is_time(self) -> bool:
        return self.key == TIME

    @cached_property
    def known(self) -> list[float]:
        return [value for value in self.values if value is not None]

    @cached_property
    def bounds(self) -> tuple[float, float]:
        low, high = min(self.known), max(self.known)
        margin = max(_LEAST_SPAN * (max(-low, high) or 1) - (high - low), 0) / 2
        return low - margin, high + margin

    def height(self, value: float) -> float:
        """From 0 at the lower bound to 1 at the upper."""
        low, high = self.bounds
        return (value - low) / (high - low)

    def text(self, value: float | None) -> str:
        if value is None:
            return "none"
        return duration(value) if self.is_time else f"{value:.4g}"

    @property
    def stretches(self) -> list[list[tuple[int, float]]]:
        """The index and value of each run, in unbroken stretches."""
        stretches: list[list[tuple[int, float]]] = [[]]
        for index, value in enumerate(self.values):
            if value is None:
                stretches.append([])
            else:
                stretches[-1].append((index, value))
        return list(filter(None, stretches))


@dataclass(frozen=True)
class History:
    """`runs` has the oldest first, and `trends` those that got worse."""

    runs: list[Report]
    trends: list[Trend]

    @property
    def title(self) -> str:
        newest = self.runs[-1]
        hardware = newest.environment.get("gpu") or newest.environment.get("cpu")
        return f"{newest.name}, on {hardware}" if hardware else newest.name

    @property
    def is_folded(self) -> bool:
        """Whether later runs stand for earlier ones in the other parts of the scoreboard."""
        return len(self.runs) > _MOST_COLUMNS

    def standing(self) -> dict[Report, Report | None]:
        """What those parts show of each run: the cases that no later run has, if there are any."""
        if not self.is_folded:
            return {run: run for run in self.runs}
        last = {case_id: run for run in self.runs for case_id in run.entries}
        failing = sum(any(entry.failed for entry in run.entries.values()) for run in self.runs)
        note = f"one of {len(self.runs):,} runs" + f", of which {failing:,} had failures" * bool(failing)
        shown: dict[Report, Report | None] = {}
        for run in self.runs:
            entries = {case_id: entry for case_id, entry in run.entries.items() if last[case_id] is run}
            shown[run] = replace(run, entries=entries, history_note=note) if entries else None
        return shown

    @property
    def groups(self) -> list[tuple[str, list[Trend]]]:
        steady = [trend for trend in self.trends if not trend.move]
        groups = {
            "Slower or worse": [trend for trend in self.trends if trend.move],
            "Benchmarks": [trend for trend in steady if trend.is_time],
            "Figures of quality": [trend for trend in steady if not trend.is_time],
        }
        return [(title, trends) for title, trends in groups.items() if trends]


def histories_of(reports: Sequence[Report]) -> Iterator[History]:
    """One for each subject of which two or more runs measured the same thing."""
    by_subject: dict[Hashable, list[Report]] = defaultdict(list)
    for report in reports:
        executions = frozenset(filter(None, (entry.execution for entry in report.entries.values())))
        # Another project's benchmarks name no subject, and are called after their files.
        by_subject[report.name if report.hooks else "", report.hardware, executions].append(report)
    for alike in by_subject.values():
        counts = Counter(case_id for report in alike for case_id in report.entries)
        runs = [report for report in alike if any(counts[case_id] > 1 for case_id in report.entries)]
        if all(run.time for run in runs):
            runs.sort(key=lambda run: run.time or 0)
        if trends := _trends(runs):
            yield History(runs, trends)


def _trends(runs: list[Report]) -> list[Trend]:
    series = {
        (case_id, key): values
        for case_id in dict.fromkeys(case_id for run in reversed(runs) for case_id in run.entries)
        for key, values in _series_of(case_id, runs).items()
    }
    if not any(len(values) - values.count(None) > 1 for values in series.values()):
        return []
    moves = compare_reports(runs, _THRESHOLD).moves
    return [
        Trend(case_id, key, values, moves.get((case_id, key)))
        for (case_id, key), values in series.items()
        if values.count(None) < len(values)
    ]


def _series_of(case_id: str, runs: list[Report]) -> dict[str, list[float | None]]:
    entries = [run.entries.get(case_id) for run in runs]
    timings = [entry.timing if entry else None for entry in entries]
    if last := next(filter(None, reversed(timings)), None):
        return {TIME: [timing.median * work_ratio(last, timing) if timing else None for timing in timings]}
    keys = (key for entry in entries if entry for key in entry.measurements if figure_of(key, entry))
    return {
        key: [_drawable(entry.measurements.get(key)) if entry else None for entry in entries]
        for key in dict.fromkeys(keys)
    }


def _drawable(value: float | None) -> float | None:
    """Beyond the plausible sizes, the arithmetic of an axis could overflow."""
    if value is None or plausible(abs(value)):
        return value
    return 0.0 if abs(value) < 1 else None
