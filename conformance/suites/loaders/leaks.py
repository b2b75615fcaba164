"""Calling a hook on one new file after another, until what the worker holds stops growing.

A pool that warms up and a bounded cache grow at first too. Only going on tells them from a leak, so a sound
hook gets a few calls and a leaking one hundreds.
"""

import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count, islice, pairwise

from tensorproof.conformance.core.figures import mebibytes, three_digits
from tensorproof.conformance.core.replies import Fault, Refusal
from tensorproof.conformance.core.results import Finding, Outcome
from tensorproof.conformance.core.work import FIRST_CALL, MIB
from tensorproof.conformance.suites.base.checker import Checker
from tensorproof.conformance.suites.base.hook import Hook, Need
from tensorproof.conformance.suites.loaders import tasks
from tensorproof.conformance.worker.holdings import Holdings, holdings
from tensorproof.generators.builders.series import FILE_BYTES
from tensorproof.generators.loaders.leaks import LeakCase
from tensorproof.reference.text import counted

# The calls before the first look, which import and compile, and those between two looks.
_WARM_UP, _ROUND = 3, 8
# Something else may be freed during one round, and hide its growth.
_QUIET_ROUNDS = 2
# A cache of 512 of these files, or of 512 MiB, is full before either limit.
MOST_CALLS, _MOST_BYTES = 600, 600 * MIB
_ONE_SHOT = "each call is a process of its own, whose memory the system takes back"


@dataclass(frozen=True)
class _Resource:
    # The field of `Holdings`.
    name: str
    # Less growth than this for each call is noise.
    least: float
    complaint: str
    spell: Callable[[float], str]

    def levels(self, looks: Sequence[Holdings]) -> list[int]:
        return [getattr(look, self.name) for look in looks]

    def has_settled(self, looks: Sequence[Holdings]) -> bool:
        steps = [after - before for before, after in pairwise(self.levels(looks))]
        return len(steps) >= _QUIET_ROUNDS and max(steps[-_QUIET_ROUNDS:]) < self.least * _ROUND

    def leaks(self, looks: Sequence[Holdings]) -> bool:
        if len(looks) <= _QUIET_ROUNDS or self.has_settled(looks):
            return False
        levels = self.levels(looks)
        first_half, last_quarter = levels[: len(levels) // 2], levels[len(levels) * 3 // 4 :]
        # A cache that is emptied when full never settles either, but it comes back to where it was.
        if min(last_quarter) <= max(first_half):
            return False
        # The calls may have gone on for another resource's sake, while this one only wavered.
        return self.growth(looks) >= self.least * _calls(looks) / 2

    def growth(self, looks: Sequence[Holdings]) -> int:
        first, *_, last = self.levels(looks)
        return last - first


_RESOURCES = (
    # Half of the smallest part of a file, which is its metadata.
    _Resource(
        "bytes", FILE_BYTES / 8, "memory is never given back", lambda size: f"{three_digits(size / MIB)} MiB"
    ),
    # Anything that is opened for each file counts 1 or more.
    _Resource(
        "descriptors", 1 / 2, "files are never closed", lambda number: counted(round(number), "descriptor")
    ),
    _Resource(
        "mappings", 1 / 2, "files are never unmapped", lambda number: counted(round(number), "mapping")
    ),
)


def judge_leaks(hook: Hook, call: Callable[[int], object], need: Need) -> Finding:
    """`call(number)` gives the hook a new input of `FILE_BYTES`, and returns the worker's reply."""
    if hook.worker.profile.starts_anew(hook.name):
        return Finding(Outcome.UNSUPPORTED, _ONE_SHOT)
    if sys.platform != "linux" or hook.name in hook.worker.profile.served:
        # Such a heap cannot be trimmed, and a leak would first fill what earlier cases freed.
        hook.worker.discard()
    looks: list[Holdings] = []
    stop = _watch(hook, call, looks)
    if isinstance(stop, Fault) and stop.outcome.fails():
        return stop.finding
    # A leak of descriptors may end in a refusal, but how soon depends on the machine.
    if leaking := [resource for resource in _RESOURCES if resource.leaks(looks)]:
        # Later cases should not run short.
        hook.worker.discard()
        return _advice(leaking, looks).adding(then=stop.message if stop else "")
    if isinstance(stop, Fault):
        return stop.finding
    if stop:
        return hook.judge_refusal(stop, need)
    return Finding(Outcome.PASS, loaded=True)


def _watch(hook: Hook, call: Callable[[int], object], looks: list[Holdings]) -> Refusal | Fault | None:
    """Add a look after each round. Return the reply that ended the calls early, if one did."""
    replies = map(call, count())
    while not _has_seen_enough(looks):
        for reply in islice(replies, _ROUND if looks else _WARM_UP):
            if isinstance(reply, Refusal | Fault):
                return reply
        look = hook.call(FIRST_CALL, holdings, hook.worker.scratch)
        if isinstance(look, Refusal):
            return Fault(Outcome.SKIPPED, f"the system does not tell what the worker holds: {look.message}")
        if isinstance(look, Fault):
            return look
        looks.append(look)
    return None


def _has_seen_enough(looks: Sequence[Holdings]) -> bool:
    if len(looks) <= _QUIET_ROUNDS:
        return False
    if all(resource.has_settled(looks) for resource in _RESOURCES):
        return True
    return _calls(looks) >= MOST_CALLS or looks[-1].bytes - looks[0].bytes >= _MOST_BYTES


def _calls(looks: Sequence[Holdings]) -> int:
    return (len(looks) - 1) * _ROUND


def _advice(leaking: Sequence[_Resource], looks: Sequence[Holdings]) -> Finding:
    calls = _calls(looks)
    growth = {resource: resource.growth(looks) for resource in leaking}
    kept = " and ".join(
        f"{resource.spell(grown)} ({resource.spell(grown / calls)} a call)"
        for resource, grown in growth.items()
    )
    files = f"{calls:,} files of {mebibytes(FILE_BYTES)}"
    headline = f"{leaking[0].complaint}: a growth of {kept} over {files}"
    figures: dict[str, float] = {"calls": calls, "file_bytes": FILE_BYTES}
    for resource, grown in growth.items():
        figures |= {f"kept_{resource.name}": grown, f"kept_{resource.name}_per_call": grown / calls}
    return Finding(Outcome.ADVISORY, headline, loaded=True, measurements=figures)


class LeakChecker(Checker[LeakCase]):
    def judge(self, case: LeakCase) -> Finding:
        return self.context.hook(case.hook).attempt(case, lambda: self._try(case))

    def notes(self, judged: Sequence[tuple[LeakCase, Finding]]) -> Iterator[str]:
        yield from leak_notes([finding for _, finding in judged])
        unchecked = [case.hook for case, finding in judged if finding.outcome is Outcome.UNSUPPORTED]
        if hooks := list(filter(self.context.worker.profile.starts_anew, unchecked)):
            yield f"not checked for leaks: {', '.join(hooks)}, since each call is a process of its own"

    def _try(self, case: LeakCase) -> Finding:
        assert case.twin
        hook = self.context.hook(case.hook)
        gate = hook.gate(case.twin, self.context.finding_of(case.twin), must_be_right=True)
        return gate or judge_leaks(hook, lambda number: self._read(case, hook, number), Need.MANDATORY)

    def _read(self, case: LeakCase, hook: Hook, number: int) -> object:
        with self.context.worker.folder() as root:
            path = case.make(number).write(root)
            # The worker may be fresh.
            return hook.call(hook.work if number else FIRST_CALL, tasks.read_and_drop, hook.name, path)


def leak_notes(findings: Sequence[Finding]) -> Iterator[str]:
    """Lines for the summary, which otherwise gives only the id of an advisory case."""
    for finding in findings:
        if finding.outcome is Outcome.ADVISORY and finding.measurements:
            yield f"{finding.hook}: {finding.headline}"


CHECKER = LeakChecker
