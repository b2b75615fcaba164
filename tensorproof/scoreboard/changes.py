"""How the newest run differs from earlier ones, for `tensorproof compare`."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import median

from tensorproof.conformance.core.figures import duration
from tensorproof.conformance.core.results import Outcome
from tensorproof.conformance.session.report import HARDWARE
from tensorproof.reference.text import abridged, counted
from tensorproof.scoreboard.levels import caution, level_of, onset_of, scatter, stands_out
from tensorproof.scoreboard.noise import costs, slowdown
from tensorproof.scoreboard.outcomes import Change, gone, outcome_change
from tensorproof.scoreboard.quality import figure_of, has_say, is_random, shift
from tensorproof.scoreboard.records import Entry, Report, Timing

# A benchmark's key among those of figures.
TIME = "seconds"
# The runs that had a case, oldest first, each with its entry.
Past = list[tuple[Report, Entry]]


@dataclass(frozen=True)
class Move:
    """A figure got worse, by a step at this run or by a creep that began with it."""

    run: Report
    is_step: bool

    @property
    def words(self) -> str:
        return "a step at" if self.is_step else "a creep since"

    @property
    def summary(self) -> str:
        return f"{self.words} {self.run.short_name}"


@dataclass
class Changes:
    """Each list has a line for each case. `doubtful` looks slower or worse, but noise can explain it."""

    runs: int
    failures: list[str] = field(default_factory=list)
    # What worked, and is now unsupported, blocked or gone.
    lost: list[str] = field(default_factory=list)
    slower: list[str] = field(default_factory=list)
    # These two have a line for each figure of quality.
    worse: list[str] = field(default_factory=list)
    better: list[str] = field(default_factory=list)
    doubtful: list[str] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)
    fixed: list[str] = field(default_factory=list)
    faster: list[str] = field(default_factory=list)
    # What is behind `slower` and `worse`, by case and key.
    moves: dict[tuple[str, str], Move] = field(default_factory=dict)
    cases: int = 0
    timings: int = 0

    @property
    def regressed(self) -> bool:
        return bool(self.failures or self.lost or self.slower or self.worse)

    def lines(self) -> Iterator[str]:
        for label, lines in (
            ("NEW FAILURE", self.failures),
            ("LOST", self.lost),
            ("SLOWER", self.slower),
            ("WORSE", self.worse),
            ("too noisy", self.doubtful),
            ("unchecked", self.unchecked),
            ("fixed", self.fixed),
            ("faster", self.faster),
            ("better", self.better),
        ):
            yield from (f"{label:<11}  {line}" for line in lines)
        found = f"{counted(len(self.failures), 'new failure')} and {counted(len(self.slower), 'slowdown')}"
        found += f", and {len(self.lost):,} lost" if self.lost else ""
        found += f", and {counted(len(self.worse), 'worse figure')}" if self.worse else ""
        runs = "both runs" if self.runs == 2 else f"the newest of {self.runs:,} runs and an earlier one"
        yield f"{found}; {runs} checked {counted(self.cases, 'case')}, and timed {self.timings:,}"


def compare_reports(reports: Sequence[Report], threshold: float) -> Changes:
    """Judge the last of two or more reports. `threshold` is the share by which a time may grow."""
    return _Comparison(reports, threshold).changes


class _Comparison:
    def __init__(self, reports: Sequence[Report], threshold: float) -> None:
        *self._earlier, self._newest = reports
        self._threshold = threshold
        self.changes = Changes(runs=len(reports))
        timed = {}
        for entry in self._newest.entries.values():
            past = [(run, run.entries[entry.id]) for run in self._earlier if entry.id in run.entries]
            self._compare_outcomes(past, entry)
            checked = [(run, before) for run, before in past if not before.outcome.is_unchecked]
            if checked and not entry.outcome.is_unchecked:
                self.changes.cases += 1
                self._compare_figures(checked, entry)
            if (timing := entry.timing) and (timings := self._timings(past)):
                timed[entry.id] = [*timings, (self._newest, timing)]
        self._compare_times(timed)
        for line, index in gone(self._earlier, self._newest).items():
            self.changes.lost.append(line + self._since(reports[index + 1]))

    def _compare_outcomes(self, past: Past, entry: Entry) -> None:
        if not (found := outcome_change([before for _, before in past], entry)):
            return
        change, line, index = found
        if change in (Change.FAILURE, Change.LOSS):
            later = [run for run, before in past[index + 1 :] if before.outcome is not Outcome.SKIPPED]
            line += self._since([*later, self._newest][0])
        lines = {
            Change.FAILURE: self.changes.failures,
            Change.LOSS: self.changes.lost,
            Change.UNCHECKED: self.changes.unchecked,
            Change.FIX: self.changes.fixed,
        }
        lines[change].append(line)

    def _compare_figures(self, past: Past, entry: Entry) -> None:
        entries = [*(before for _, before in past), entry]
        # Another project's benchmark may call anything by the name of a figure.
        if any(each.timing for each in entries):
            return
        for key in dict.fromkeys(key for each in entries for key in each.measurements):
            figure = figure_of(key, entry)
            said = [(run, before) for run, before in past if has_say(before, key)]
            if not figure or not said or not (key in entry.measurements or entry.outcome.works):
                continue
            said.append((self._newest, entry))
            series = [figure.distance(each.measurements.get(key)) for _, each in said]
            vary = any(is_random(run, each) for run, each in said)
            # Only a stochastic codec can be lucky.
            level = level_of(series[:-1], noise=0) if vary else series.index(min(series[:-1]))
            if not (moved := shift(said[level][1], entry, key, figure, vary)):
                continue
            if moved.is_worse and moved.is_certain:
                onset = onset_of(series, series[level], noise=0)
                move = self.changes.moves[entry.id, key] = Move(said[onset.index][0], onset.is_step)
                self.changes.worse.append(moved.line + self._since(move.run, move.words))
            elif moved.is_worse:
                self.changes.doubtful.append(f"{moved.line} (the codec is stochastic)")
            elif moved.is_certain:
                self.changes.better.append(moved.line)

    def _timings(self, past: Past) -> list[tuple[Report, Timing]]:
        """Times from another machine count only if there are no others."""
        timings = [(run, timing) for run, entry in past if (timing := entry.timing)]
        return [(run, timing) for run, timing in timings if run.hardware == self._newest.hardware] or timings

    def _compare_times(self, timed: dict[str, list[tuple[Report, Timing]]]) -> None:
        series = {case_id: costs([timing for _, timing in runs]) for case_id, runs in timed.items()}
        noises = {case_id: scatter(values[:-1]) for case_id, values in series.items()}
        # A few runs may agree by chance, so no benchmark counts as steadier than the typical one.
        typical = median([noise for noise in noises.values() if noise is not None] or [0])
        self.changes.timings = len(timed)
        for case_id, runs in timed.items():
            self._compare_time(case_id, runs, series[case_id], max(noises[case_id] or 0, typical))

    def _compare_time(
        self, case_id: str, runs: list[tuple[Report, Timing]], series: list[float], noise: float
    ) -> None:
        level = level_of(series[:-1], noise)
        old, new = runs[level][1], runs[-1][1]
        worse, better = slowdown(old, new), slowdown(new, old)
        line = f"{case_id}  {_times(old, new, noise)}"
        wary = noise * caution(self.changes.timings)
        if worse.is_real(self._threshold) and stands_out(series, series[level], wary):
            # Noise can lift one night of a creep over the threshold itself.
            onset = onset_of(series, series[level], noise, least_step=math.log1p(1.5 * self._threshold))
            move = self.changes.moves[case_id, TIME] = Move(runs[onset.index][0], onset.is_step)
            self.changes.slower.append(line + self._since(move.run, move.words))
        elif worse.ratio > 1 + self._threshold:
            self.changes.doubtful.append(line)
        elif slowdown(runs[-2][1], new).ratio > 1 + self._threshold:
            times = _times(runs[-2][1], new, noise)
            self.changes.doubtful.append(f"{case_id}  {times}; only the run before was so fast")
        elif better.is_real(self._threshold) and stands_out(_negated(series), -series[level], wary):
            self.changes.faster.append(line)

    def _since(self, run: Report, words: str = "since") -> str:
        """Of two runs, it can only be the second."""
        return f"; {words} {run.description}" if len(self._earlier) > 1 else ""


def _times(old: Timing, new: Timing, between_runs: float) -> str:
    worse = slowdown(old, new)
    noise = f"noise {(worse if worse.ratio > 1 else slowdown(new, old)).noise:.0%}"
    if between_runs:
        noise += f", {between_runs:.0%} between runs"
    return f"{duration(new.median / worse.ratio)} -> {duration(new.median)} ({worse.ratio - 1:+.0%}, {noise})"


def _negated(series: list[float]) -> list[float]:
    """In it, a gain looks like a loss."""
    return [-cost for cost in series]


def warnings_about(reports: Sequence[Report]) -> Iterator[str]:
    """Why the comparison may say less than it seems to. A line may come more than once."""
    *earlier, new = reports
    for old in earlier:
        for name in HARDWARE:
            before, after = old.environment.get(name), new.environment.get(name)
            if before != after and ((before and after) or name == "gpu"):
                yield f"the hardware differs: {name} was {before or 'none'}, and is {after or 'none'}"
        if old.name != new.name and (old.hooks and new.hooks):
            yield f"the implementations differ: {old.title} and {new.title}"
    for report in reports:
        if not report.complete:
            yield f"{report.path} is of a run that did not finish"
    old = earlier[-1]
    if absent := [case_id for case_id in old.entries if case_id not in new.entries]:
        yield f"{new.path} lacks {counted(len(absent), 'case')} of {old.path}: {', '.join(abridged(absent))}"
    for first, second in pairwise(reports):
        if first.is_later_than(second):
            yield f"{first.path} is later than {second.path}, but is given before it"
