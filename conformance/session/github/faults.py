"""A run's groups of failures as GitHub is to show them: worst first, and each at its hook's line."""

from dataclasses import dataclass
from pathlib import Path

from tensorproof.conformance.core.results import Outcome, Result
from tensorproof.conformance.session.github.lines import Line, line_of
from tensorproof.conformance.session.groups import Group, failure_groups
from tensorproof.conformance.session.report import Run
from tensorproof.conformance.session.session import Session
from tensorproof.conformance.session.summary import title_of
from tensorproof.reference.text import printable

# A lost process comes first, then what is silently wrong, and then what at least raises an error.
# Lost features and stale known failures follow.
_WORST_FIRST = (
    Outcome.CRASH,
    Outcome.MEMORY,
    Outcome.TIMEOUT,
    Outcome.WRONG_VALUE,
    Outcome.ACCEPTED_INVALID,
    Outcome.ADAPTER_ERROR,
    Outcome.REFUSED_VALID,
    Outcome.LENIENT,
)


@dataclass(frozen=True, kw_only=True)
class ShownFault:
    """Its texts hold no secret and no absolute path."""

    title: str
    # One failure as a bug report.
    example: str
    again: str
    line: Line | None


def faults_of(session: Session, run: Run, workspace: Path) -> list[ShownFault]:
    lines: dict[tuple[str, str], Line | None] = {}
    faults = []
    for group in sorted(failure_groups(run.results), key=_mildness):
        hook, entry = culprit = _culprit(session, group.example)
        if culprit not in lines:
            lines[culprit] = line_of(run.profile.origins.get(hook, ()), entry, workspace)
        title, example, again = (
            printable(run.redactor.public(text))
            for text in (title_of(group), session.example_of(group), run.again[group.example.id])
        )
        faults.append(ShownFault(title=title, example=example, again=again, line=lines[culprit]))
    return faults


def _mildness(group: Group) -> tuple[int, int]:
    outcomes = {result.outcome for result in group.failures}
    ranks = (rank for rank, outcome in enumerate(_WORST_FIRST) if outcome in outcomes)
    return next(ranks, len(_WORST_FIRST)), -len(group.failures) - len(group.blocked)


def _culprit(session: Session, result: Result) -> tuple[str, str]:
    """The hook, and the name of the entry if the hook is a mapping."""
    case = session.judge.cases[result.id]
    tried = (hook for hook in case.hooks if hook in session.worker.profile.hooks)
    entry = case.id.rpartition("/")[2] if case.is_for_each_name else ""
    return result.finding.hook or next(tried, ""), entry
