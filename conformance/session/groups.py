"""Many results as few messages: failures by their fault, and refusals by their exception."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

from tensorproof.conformance.core.results import Cause, Finding, Outcome, Result

# What may differ between two messages of one line: quoted names, and words with a digit, as dtypes have.
_PARTICULAR = re.compile(r"""'[^']*'|"[^"]*"|\[[^]]*]|\S*\d\S*|\bbool\b""", re.IGNORECASE)
# What may differ between those of two lines: a shape.
_SHAPE = re.compile(r"\([^()]*\d[^()]*\)|\[[^]]*\d[^]]*]")


@dataclass
class Group:
    """The failures that one fault seems to be behind."""

    failures: list[Result] = field(default_factory=list)
    # The cases that those keep from showing anything.
    blocked: list[Result] = field(default_factory=list)

    @property
    def example(self) -> Result:
        """The first that needs the group's declaration. A milder case would advise one that falls short."""
        needed = (self.declaration,)
        for result in self.failures:
            if result.finding.cause and result.finding.cause.declarations[:1] == needed:
                return result
        return self.failures[0]

    @property
    def declaration(self) -> str:
        """The most modest one under which every failure here would be right, if there is one."""
        causes = [result.finding.cause for result in self.failures]
        first, *others = (cause.declarations if cause else () for cause in causes)
        return next((text for text in first if all(text in fitting for fitting in others)), "")


def failure_groups(results: Sequence[Result]) -> list[Group]:
    """By cause, or else by hook, outcome and the line that raised; in the order of their first cases."""
    failing = {result.id for result in results if result.fails and not result.finding.blocked_by}
    groups: dict[Hashable, Group] = {}
    by_id: dict[str, Group] = {}
    for result in results:
        if result.fails and result.finding.blocked_by not in failing:
            by_id[result.id] = groups.setdefault(_fault_of(result.finding), Group())
            by_id[result.id].failures.append(result)
    for result in results:
        if result.id not in by_id and result.finding.blocked_by in by_id:
            by_id[result.finding.blocked_by].blocked.append(result)
    return list(groups.values())


def distinct_refusals(results: Sequence[Result]) -> list[list[Finding]]:
    """The exceptions behind unchecked cases, those that are alike together. A slip may hide among them."""
    by_line: dict[Hashable, list[Finding]] = {}
    for result in results:
        for part in () if result.fails else result.finding.parts:
            if part.raised and part.outcome.is_lacking:
                key = (part.raised.type, part.place, _PARTICULAR.sub("", part.raised.message))
                by_line.setdefault(key, []).append(part)
    # A library with a function for each dtype says the same on many lines.
    by_text: dict[str, list[Finding]] = {}
    for alike in by_line.values():
        by_text.setdefault(_SHAPE.sub("", str(alike[0].raised)), []).extend(alike)
    return list(by_text.values())


def fault_key(cause: Cause | None, hook: str, outcome: Outcome, place: str) -> Hashable:
    """What the failures of one fault have in common."""
    if cause:
        return cause.id
    # A subject that is stopped from outside is at some line of its loop by chance.
    is_stopped = outcome in (Outcome.TIMEOUT, Outcome.MEMORY)
    return hook, outcome, "" if is_stopped else place


def _fault_of(finding: Finding) -> Hashable:
    return fault_key(finding.cause, finding.hook, finding.outcome, finding.place)
