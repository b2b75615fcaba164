"""What changed between two runs, for `tensorproof compare`."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from tensorproof.conformance.core.figures import duration
from tensorproof.conformance.core.results import Outcome
from tensorproof.conformance.session.report import HARDWARE
from tensorproof.generators.catalogue import CATALOGUE
from tensorproof.reference.text import abridged, counted
from tensorproof.scoreboard.noise import slowdown
from tensorproof.scoreboard.quality import is_random, shifts
from tensorproof.scoreboard.records import Entry, Report, Timing


@dataclass
class Changes:
    """Each list has a line for each case. `doubtful` looks slower or worse, but noise can explain it."""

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
        yield f"{found}; both runs checked {counted(self.cases, 'case')}, and timed {self.timings:,}"


def compare_reports(old: Report, new: Report, threshold: float) -> Changes:
    """`threshold` is the share by which a time may grow."""
    changes = Changes()
    for entry in new.entries.values():
        before = old.entries.get(entry.id)
        _compare_outcomes(before, entry, changes)
        if before and not before.outcome.is_unchecked and not entry.outcome.is_unchecked:
            changes.cases += 1
            _compare_figures(before, entry, is_random(old, before) or is_random(new, entry), changes)
        if before and (earlier := before.timing) and (later := entry.timing):
            _compare_times(entry.id, earlier, later, threshold, changes)
    changes.lost += _gone(old, new)
    return changes


def _gone(old: Report, new: Report) -> Iterator[str]:
    """What worked, and is absent for another reason than that the new run was asked for less."""
    working = [entry for entry in old.entries.values() if entry.outcome.works]
    removed = [hook for hook in old.hooks if new.hooks and hook not in new.hooks]
    for hook in removed:
        if case_ids := [entry.id for entry in working if _worked_by(entry, hook)]:
            some = " ".join(abridged(case_ids, 3))
            yield f"{hook} is gone, by which {counted(len(case_ids), 'case')} worked: {some}"
    for (hook, aspect), is_given in new.gave.items():
        if not is_given and old.gave.get((hook, aspect)):
            yield f"{hook} no longer gives {aspect}"
    if new.complete and new.selection is not None and new.selection == old.selection:
        for entry in working:
            if entry.id not in new.entries and not any(_worked_by(entry, hook) for hook in removed):
                yield f"{entry.id}  {entry.outcome} -> gone"


def _worked_by(entry: Entry, hook: str) -> bool:
    if entry.by_hook:
        return hook in entry.by_hook and entry.by_hook[hook].works
    # The id of a codec's case ends in the codec's name. That of a user's file may be for any hook.
    case = CATALOGUE.get(entry.id) or CATALOGUE.get(entry.rule)
    return case is None or hook in case.hooks


def _compare_outcomes(before: Entry | None, entry: Entry, changes: Changes) -> None:
    line = f"{entry.id}  {before.outcome if before else 'not run'} -> {entry.outcome}"
    explained = f"{line}: {entry.headline}" if entry.headline else line
    # A run of benchmarks alone has no other trace of a kernel that went wrong.
    went_wrong = before and before.timing and entry.outcome is Outcome.BLOCKED
    if went_wrong or (entry.failed and not (before and before.outcome.matches(entry.outcome))):
        changes.failures.append(explained)
    elif before and entry.failed and before.signature and entry.signature not in ("", before.signature):
        changes.failures.append(f"{entry.id}  {before.signature} -> {entry.signature}: {entry.headline}")
    elif before and before.outcome.works and entry.outcome.is_lacking:
        changes.lost.append(explained)
    elif before and (hooks := _lost_hooks(before, entry)):
        changes.lost.append(f"{entry.id}  no longer works by {' or '.join(hooks)}")
    elif before and entry.outcome.is_unchecked and not before.outcome.is_unchecked:
        changes.unchecked.append(explained)
    elif (
        before and before.failed and not entry.outcome.fails(pedantic=True) and not entry.outcome.is_unchecked
    ):
        changes.fixed.append(line)


def _lost_hooks(before: Entry, entry: Entry) -> list[str]:
    """One hook's pass, or its old failure, does not cover for another."""
    return [
        hook
        for hook, outcome in entry.by_hook.items()
        if (outcome.is_lacking or outcome.fails()) and hook in before.by_hook and before.by_hook[hook].works
    ]


def _compare_figures(before: Entry, entry: Entry, vary: bool, changes: Changes) -> None:
    # Another project's benchmark may call anything by the name of a figure.
    if before.timing or entry.timing:
        return
    for shift in shifts(before, entry, vary):
        if shift.is_certain:
            (changes.worse if shift.is_worse else changes.better).append(shift.line)
        elif shift.is_worse:
            changes.doubtful.append(f"{shift.line} (the codec is stochastic)")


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
    if absent := [case_id for case_id in old.entries if case_id not in new.entries]:
        yield f"{new.path} lacks {counted(len(absent), 'case')} of {old.path}: {', '.join(abridged(absent))}"
