"""What fails a run although no case does: a check that did not happen, or a feature that is gone."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from tensorproof.conformance.core.results import Finding, Outcome, Result, aspects_of
from tensorproof.conformance.session.known.records import UPDATE
from tensorproof.conformance.session.message import headline_with_place
from tensorproof.reference.text import abridged, brief, counted, suggestion

if TYPE_CHECKING:
    from tensorproof.conformance.session.session import Session

NOTHING_CHECKED = "this run checked nothing"
_SHOWN_ORPHANS = 10


def checked_nothing(results: Sequence[Result]) -> bool:
    outcomes = {result.outcome for result in results}
    # Listing the failure of a basic case as known must not turn a run that it blocks green.
    is_blocked = Outcome.BLOCKED in outcomes and not any(outcome.works for outcome in outcomes)
    return is_blocked or all(outcome.is_unchecked for outcome in outcomes)


def problems_of(session: "Session", results: Sequence[Result], is_complete: bool) -> list[str]:
    """This may call the subject."""
    is_updating = session.options.update_known_failures
    problems = [] if is_updating else [*_orphans(session), *_gone(session), *_withheld(session, results)]
    problems += [*session.judge.problems(results), *_unchecked_files(session, results)]
    if not is_complete or checked_nothing(results):
        return problems
    problems += _idle_hooks(session, results)
    return problems if is_updating else [*problems, *hidden_failures(session, results)]


def hidden_failures(session: "Session", results: Sequence[Result]) -> Iterator[str]:
    """A selection that leaves out a basic case must not turn its failure into a quiet `blocked`."""
    for case_id, finding in session.unselected_blockers(results).items():
        news = session.known.news(case_id, finding, session.options.pedantic)
        if news and news.outcome.fails():
            yield f"{case_id} blocks selected cases, and ends in {news.outcome}: {news.headline}"


def _orphans(session: "Session") -> Iterator[str]:
    path, lines = session.options.known_failures, session.known.orphans(session.judge.cases)
    for line in lines[:_SHOWN_ORPHANS]:
        hint = suggestion(line.pattern, session.judge.cases)
        yield f"{path}, line {line.number}: {brief(line.pattern)} matches no case.{hint}"
    if len(lines) > _SHOWN_ORPHANS:
        yield f"so do {counted(len(lines) - _SHOWN_ORPHANS, 'more line')}"


def _gone(session: "Session") -> Iterator[str]:
    hooks = session.worker.profile.hooks
    for hook, case_ids in session.known.gone(hooks, session.judge.cases):
        loss = "which has them no more" if hook in hooks else "which is gone"
        yield (
            f"{session.options.known_failures} says that {counted(len(case_ids), 'case')} worked by {hook},"
            f" {loss}: {' '.join(abridged(case_ids, 3))}. {UPDATE} accepts the loss"
        )


def _withheld(session: "Session", results: Sequence[Result]) -> Iterator[str]:
    """A loader that gives less passes the same cases, on less."""
    for hook, aspects in aspects_of(result.finding for result in results).items():
        recorded = session.known.works.get(hook, ())
        if lost := [name for name, is_given in aspects.items() if name in recorded and not is_given]:
            path = session.options.known_failures
            yield f"{path} says that {hook} gave {' and '.join(lost)}, unlike now. {UPDATE} accepts the loss"


def _unchecked_files(session: "Session", results: Sequence[Result]) -> Iterator[str]:
    by_id = {result.id: result for result in results}
    for path, cases in session.file_cases.items():
        own = [by_id[case.id] for case in cases if case.id in by_id]
        if own and all(result.outcome.is_unchecked for result in own):
            yield f"nothing of --file {path} was compared: {own[0].finding.headline}"


def _idle_hooks(session: "Session", results: Sequence[Result]) -> Iterator[str]:
    """The hooks that do nothing, and would hide behind those that work."""
    tried = dict.fromkeys(hook for result in results for hook in session.judge.cases[result.id].hooks)
    parts = [(part, result) for result in results for part in result.finding.parts]
    # A new failure already says that something is wrong with its hook.
    heard = {part.hook for part, result in parts if part.loaded or (result.fails and part.outcome.fails())}
    for hook in tried:
        if hook in heard or hook not in session.worker.profile.hooks:
            continue
        if basics := _idle_basics(session, hook):
            first = next((finding for finding in basics if finding.raised), basics[0])
            yield (
                f"{hook} gave a result in none of its {counted(len(basics), 'basic case')}, so nothing of"
                f" it was checked: {headline_with_place(first)}. Mend the hook, or remove it"
            )


def _idle_basics(session: "Session", hook: str) -> list[Finding]:
    """The hook's findings on all its basic cases, selected or not, unless one gave a result or a skip."""
    findings = []
    for case in session.judge.basics(hook):
        whole = session.judge.context.finding_of(case.id)
        findings.append(next((part for part in whole.parts if part.hook == hook), whole))
        if findings[-1].loaded or findings[-1].outcome is Outcome.SKIPPED:
            return []
    return findings
