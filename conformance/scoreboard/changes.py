"""What changed between two runs, for `tensorproof compare`."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from tensorproof.conformance.outcomes import Outcome
from tensorproof.conformance.report import HARDWARE
from tensorproof.conformance.scoreboard.figures import duration
from tensorproof.conformance.scoreboard.noise import slowdown
from tensorproof.conformance.scoreboard.records import Entry, Report, Timing
from tensorproof.reference.text import counted

_SHOWN = 5


@dataclass
class Changes:
    """Each list has a line for each case. `doubtful` is slower by the threshold, but not beyond the noise."""

    failures: list[str] = field(default_factory=list)
    slower: list[str] = field(default_factory=list)
    doubtful: list[str] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)
    fixed: list[str] = field(default_factory=list)
    faster: list[str] = field(default_factory=list)
    cases: int = 0
    timings: int = 0

    @property
    def regressed(self) -> bool:
        return bool(self.failures or self.slower)

    def lines(self) -> Iterator[str]:
        for label, lines in (
            ("NEW FAILURE", self.failures),
            ("SLOWER", self.slower),
            ("too noisy", self.doubtful),
            ("unchecked", self.unchecked),
            ("fixed", self.fixed),
            ("faster", self.faster),
        ):
            yield from (f"{label:<11}  {line}" for line in lines)
        found = f"{counted(len(self.failures), 'new failure')} and {counted(len(self.slower), 'slowdown')}"
        yield f"{found}; both runs checked {counted(self.cases, 'case')}, and timed {self.timings:,}"


def compare_reports(old: Report, new: Report, threshold: float) -> Changes:
    """`threshold` is the share by which a time may grow."""
    changes = Changes()
    for entry in new.entries.values():
        before = old.entries.get(entry.id)
        _compare_outcomes(before, entry, changes)
        if before and not before.outcome.is_unchecked and not entry.outcome.is_unchecked:
            changes.cases += 1
        if before and (earlier := before.timing) and (later := entry.timing):
            _compare_times(entry.id, earlier, later, threshold, changes)
    return changes


def _compare_outcomes(before: Entry | None, entry: Entry, changes: Changes) -> None:
    line = f"{entry.id}  {before.outcome if before else 'not run'} -> {entry.outcome}"
    explained = f"{line}: {entry.headline}" if entry.headline else line
    # A run of benchmarks alone has no other trace of a kernel that went wrong.
    went_wrong = before and before.timing and entry.outcome is Outcome.BLOCKED
    if went_wrong or (entry.failed and not (before and before.outcome.matches(entry.outcome))):
        changes.failures.append(explained)
    elif before and entry.outcome.is_unchecked and not before.outcome.is_unchecked:
        changes.unchecked.append(explained)
    elif (
        before and before.failed and not entry.outcome.fails(pedantic=True) and not entry.outcome.is_unchecked
    ):
        changes.fixed.append(line)


def _compare_times(case_id: str, old: Timing, new: Timing, threshold: float, changes: Changes) -> None:
    changes.timings += 1
    worse, better = slowdown(old, new), slowdown(new, old)
    times = f"{duration(new.median / worse.ratio)} -> {duration(new.median)}"
    noise = worse.noise if worse.ratio > 1 else better.noise
    line = f"{case_id}  {times} ({worse.ratio - 1:+.0%}, noise {noise:.0%})"
    if worse.ratio > 1 + threshold:
        (changes.slower if worse.is_real(threshold) else changes.doubtful).append(line)
    elif better.is_real(threshold):
        changes.faster.append(line)


def warnings_about(old: Report, new: Report) -> Iterator[str]:
    """Why the comparison may say less than it seems to."""
    for name in HARDWARE:
        before, after = old.environment.get(name), new.environment.get(name)
        if before != after and ((before and after) or name == "gpu"):
            yield f"the hardware differs: {name} was {before or 'none'}, and is {after or 'none'}"
    if old.name != new.name and (old.hooks and new.hooks):
        yield f"the implementations differ: {old.title} and {new.title}"
    for report in (old, new):
        if not report.complete:
            yield f"{report.path} is of a run that did not finish"
        yield from (f"{report.path} is damaged: {it}" for it in abridged(report.damage))
    if absent := [case_id for case_id in old.entries if case_id not in new.entries]:
        yield f"{new.path} lacks {counted(len(absent), 'case')} of {old.path}: {', '.join(abridged(absent))}"


def abridged(lines: list[str]) -> list[str]:
    return lines[:_SHOWN] + [f"and {len(lines) - _SHOWN:,} more"] * (len(lines) > _SHOWN)
