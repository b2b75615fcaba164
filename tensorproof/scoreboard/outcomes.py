"""What it means that a case ends otherwise than in earlier runs, or is absent."""

from collections.abc import Iterator, Sequence
from enum import Enum, auto

from tensorproof.conformance.core.results import Outcome
from tensorproof.generators.catalogue import CATALOGUE
from tensorproof.reference.text import abridged, counted
from tensorproof.scoreboard.records import Entry, Report


class Change(Enum):
    FAILURE = auto()
    LOSS = auto()
    UNCHECKED = auto()
    FIX = auto()


def outcome_change(past: Sequence[Entry], entry: Entry) -> tuple[Change, str, int] | None:
    """Return the change, its line, and the index of the earlier entry that it is a change from.

    A failure or a loss is one against any run that was better, so it does not fade by lasting.
    """
    for index, before in reversed(list(enumerate(past))):
        found = _change(before, entry) if _is_standard(before) else None
        if found and found[0] in (Change.FAILURE, Change.LOSS):
            return *found, index
    # To fail as in some earlier run is no news, even if the last one timed out or left the case unchecked.
    if entry.failed and any(_change(before, entry) is None for before in past):
        return None
    found = _change(past[-1] if past else None, entry)
    return found and (*found, len(past) - 1)


def _is_standard(entry: Entry) -> bool:
    """Whether later runs are held to it."""
    if any(outcome.works for outcome in entry.by_hook.values()):
        return True
    return not entry.failed and entry.outcome not in (Outcome.SKIPPED, Outcome.BLOCKED)


def _change(before: Entry | None, entry: Entry) -> tuple[Change, str] | None:
    line = f"{entry.id}  {before.outcome if before else 'not run'} -> {entry.outcome}"
    explained = f"{line}: {entry.headline}" if entry.headline else line
    if entry.failed and not (before and before.outcome.matches(entry.outcome)):
        return Change.FAILURE, explained
    if before is None:
        return None
    # A run of benchmarks alone has no other trace of a kernel that went wrong.
    if before.timing and entry.outcome is Outcome.BLOCKED:
        return Change.FAILURE, explained
    if entry.failed and before.signature and entry.signature not in ("", before.signature):
        return Change.FAILURE, f"{entry.id}  {before.signature} -> {entry.signature}: {entry.headline}"
    if before.outcome.works and entry.outcome.is_lacking:
        return Change.LOSS, explained
    if hooks := _lost_hooks(before, entry):
        return Change.LOSS, f"{entry.id}  no longer works by {' or '.join(hooks)}"
    if entry.outcome.is_unchecked:
        return None if before.outcome.is_unchecked else (Change.UNCHECKED, explained)
    if before.failed and not entry.outcome.fails(pedantic=True):
        return Change.FIX, line
    return None


def _lost_hooks(before: Entry, entry: Entry) -> list[str]:
    """One hook's pass, or its old failure, does not cover for another."""
    return [
        hook
        for hook, outcome in entry.by_hook.items()
        if (outcome.is_lacking or outcome.fails()) and hook in before.by_hook and before.by_hook[hook].works
    ]


def gone(earlier: Sequence[Report], new: Report) -> dict[str, int]:
    """A line for each thing that worked and is absent, with the index of the last run in which it worked."""
    last = {thing: (line, index) for index, old in enumerate(earlier) for thing, line in _gone(old, new)}
    return dict(last.values())


def _gone(old: Report, new: Report) -> Iterator[tuple[object, str]]:
    """Leave out what is absent because the new run was asked for less."""
    working = [entry for entry in old.entries.values() if entry.outcome.works]
    removed = [hook for hook in old.hooks if new.hooks and hook not in new.hooks]
    for hook in removed:
        if case_ids := [entry.id for entry in working if _worked_by(entry, hook)]:
            some = " ".join(abridged(case_ids, 3))
            yield hook, f"{hook} is gone, by which {counted(len(case_ids), 'case')} worked: {some}"
    for (hook, aspect), is_given in new.gave.items():
        if not is_given and old.gave.get((hook, aspect)):
            yield (hook, aspect), f"{hook} no longer gives {aspect}"
    if new.complete and new.selection is not None and new.selection == old.selection:
        for entry in working:
            if entry.id not in new.entries and not any(_worked_by(entry, hook) for hook in removed):
                yield entry.id, f"{entry.id}  {entry.outcome} -> gone"


def _worked_by(entry: Entry, hook: str) -> bool:
    if entry.by_hook:
        return hook in entry.by_hook and entry.by_hook[hook].works
    # The id of a codec's case ends in the codec's name. That of a user's file may be for any hook.
    case = CATALOGUE.get(entry.id) or CATALOGUE.get(entry.rule)
    return case is None or hook in case.hooks
