"""Each failure or remark as the scoreboard shows it: its rule, its detail and how to see it again."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass

from tensorproof.conformance.core.results import Outcome
from tensorproof.generators.catalogue import CATALOGUE
from tensorproof.scoreboard.contenders import Contender
from tensorproof.scoreboard.grids import state_of
from tensorproof.scoreboard.records import Entry
from tensorproof.scoreboard.reproducers import Reproducer, reproducers_beside

SHOWN_STATES = ("fail", "lenient", "advisory", "blocked")
# What a report's own command may add to ours. Nothing else in it reaches a user's shell.
_OPTIONS = ("--file=", "--hook=", "--case-timeout=", "--hypothesis-profile=", "--hypothesis-seed=")


@dataclass(frozen=True)
class Shown:
    """`demand` and `authority` are empty for a rule that this release does not have."""

    entry: Entry
    state: str
    demand: str
    authority: str
    again: str
    reproducers: list[Reproducer]


@dataclass(frozen=True)
class Findings:
    """`warnings` is what a reader should know before believing the contender's columns."""

    contender: Contender
    shown: list[Shown]
    warnings: list[str]

    def having(self, state: str) -> list[Shown]:
        return [it for it in self.shown if it.state == state]


def findings_of(contender: Contender) -> Findings:
    beside = [reproducers_beside(report) for report in contender.reports]
    reproducers = list(dict.fromkeys(it for found, _ in beside for it in found))
    problems = dict.fromkeys(it for _, lines in beside for it in lines)
    shown = [
        _show(contender.name, entry, reproducers)
        for state in SHOWN_STATES
        for entry in contender.entries.values()
        if state_of(entry) == state
    ]
    return Findings(contender, shown, [*contender.warnings, *problems])


def _show(impl: str, entry: Entry, reproducers: list[Reproducer]) -> Shown:
    # A case that stands for one of the subject's codecs has the codec's name after that of its record.
    names = (entry.id, entry.id.rpartition("/")[0], entry.rule)
    case = next((CATALOGUE[name] for name in names if name in CATALOGUE), None)
    return Shown(
        entry,
        state_of(entry),
        f"{case.verdict}: {case.summary}" if case else "",
        case.authority if case else "",
        shlex.join(_command(impl, entry)),
        [it for it in reproducers if it.covers(entry.id)],
    )


def _command(impl: str, entry: Entry) -> Iterator[str]:
    try:
        options = [word for word in shlex.split(entry.again) if word.startswith(_OPTIONS)]
    except ValueError:
        options = []
    yield from ("pytest", f"--impl={impl}")
    if not any(word.startswith("--file=") for word in options):
        yield from ("--case", entry.id) if entry.id[0].isalnum() else [f"--case={entry.id}"]
    yield from ["--pedantic"] * (entry.outcome is Outcome.LENIENT)
    yield from options
