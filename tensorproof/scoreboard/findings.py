"""Each failure or remark as the scoreboard shows it: its rule, its detail and how to see it again."""

import shlex
from dataclasses import dataclass

from tensorproof.conformance.session.rerun import rerun_command
from tensorproof.scoreboard.cases import case_of
from tensorproof.scoreboard.contenders import Contender
from tensorproof.scoreboard.faults import Fault, faults_of
from tensorproof.scoreboard.grids import state_of
from tensorproof.scoreboard.records import Entry
from tensorproof.scoreboard.reproducers import Reproducer, reproducers_beside

SHOWN_STATES = ("fail", "lenient", "advisory", "blocked")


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
    faults: list[Fault]
    warnings: list[str]

    def example_of(self, fault: Fault) -> Shown:
        return next(shown for shown in self.shown if shown.entry is fault.entries[0])

    def faults_behind(self, entry: Entry) -> list[Fault]:
        return [fault for fault in self.faults if any(other is entry for other in fault.entries)]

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
    faults = faults_of(contender.entries.values(), reproducers)
    return Findings(contender, shown, faults, [*contender.warnings, *problems])


def _show(impl: str, entry: Entry, reproducers: list[Reproducer]) -> Shown:
    case = case_of(entry)
    return Shown(
        entry,
        state_of(entry),
        f"{case.verdict}: {case.summary}" if case else "",
        case.authority if case else "",
        _command(impl, entry),
        [it for it in reproducers if it.covers(entry.id)],
    )


def _command(impl: str, entry: Entry) -> str:
    """Of the report's own command, only the values of these options reach a user's shell."""
    try:
        options = [word.partition("=")[::2] for word in shlex.split(entry.again)]
    except ValueError:
        options = []
    values = dict(options)
    return rerun_command(
        impl=impl,
        case_id=entry.id,
        outcome=entry.outcome,
        hooks=[value for name, value in options if name == "--hook" and value],
        file=values.get("--file"),
        seconds=_seconds(values.get("--case-timeout", "")),
        profile=values.get("--hypothesis-profile"),
        seed=values.get("--hypothesis-seed"),
    )


def _seconds(text: str) -> float | None:
    try:
        return float(text)
    except ValueError:
        return None
