"""`tensorproof.check`: the suite as one call, inside an ordinary test or program."""

import os
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from tensorproof.conformance.core.replies import SetupError
from tensorproof.conformance.core.results import Outcome, Result
from tensorproof.conformance.session.groups import failure_groups
from tensorproof.conformance.session.message import detail_of
from tensorproof.conformance.session.options import DEFAULT_SECONDS, Options
from tensorproof.conformance.session.redaction import Redactor
from tensorproof.conformance.session.selection import MarkerExpression
from tensorproof.conformance.session.session import Session
from tensorproof.conformance.session.summary import summary_lines
from tensorproof.conformance.subjects.objects import as_adapter, has_hooks, name_of
from tensorproof.generators.cases import Case
from tensorproof.generators.spelling import canonical_id
from tensorproof.reference.storage.atomic import write_atomically
from tensorproof.reference.storage.mapped import StrPath
from tensorproof.reference.text import brief, counted, printable

Names = str | Iterable[str]


@dataclass(frozen=True, kw_only=True)
class CaseResult:
    id: str
    # Equal to its string, such as "wrong-value".
    outcome: Outcome
    detail: str
    # It makes the run fail.
    fails: bool
    # The known-failure file lets it through.
    known: bool


class Report(str):
    """The verdict of `check`. Its text has the failures and the summary, as the command line prints them.

    It is a string because pytest cuts any other object short in `assert report.ok, report`.
    """

    ok: bool
    results: Sequence[CaseResult]
    # What fails the run although no case does, such as that it checked nothing.
    problems: Sequence[str]

    def __new__(
        cls, text: str, ok: bool = False, results: Sequence[CaseResult] = (), problems: Sequence[str] = ()
    ) -> Self:
        report = super().__new__(cls, text)
        report.ok, report.results, report.problems = ok, list(results), list(problems)
        return report

    @property
    def failures(self) -> list[CaseResult]:
        return [result for result in self.results if result.fails]

    def __bool__(self) -> bool:
        """So that a bare `assert report` cannot pass on a failure."""
        return self.ok

    def __repr__(self) -> str:
        counts = f"{counted(len(self.results), 'case')}, {counted(len(self.failures), 'failure')}"
        return f"<Report: {'ok' if self.ok else 'not ok'}, {counts}>"


def check(
    subject: object,
    *,
    markers: Names | None = None,
    cases: Names | None = None,
    known_failures: StrPath | None = None,
    isolate: bool = True,
    update_known_failures: bool = False,
    pedantic: bool = False,
    hooks: Names = (),
    case_timeout: float = DEFAULT_SECONDS,
) -> Report:
    """Judge what `--impl` takes, or any object with hooks. Use it as `assert report.ok, report`.

    `markers` is an expression as for `-m`, and `cases` has ids or globs of them. With `isolate=False` the
    hooks are called in this process, for debuggers and coverage. The rest are the suite's options of those
    names. Raises `ValueError` for a wrong call.
    """
    # pytest would print this frame's arguments, and a command may hold a secret.
    __tracebackhide__ = True
    try:
        options = options_for(
            markers=markers,
            cases=cases,
            known_failures=known_failures,
            isolate=isolate,
            pedantic=pedantic,
            hooks=hooks,
            case_timeout=case_timeout,
        )
        options = replace(options, update_known_failures=update_known_failures)
        session = Session(with_subject(options, subject))
    except SetupError as error:
        raise wrong_call(error, subject) from None
    with session:
        selected = select(session, session.cases)
        session.plan(selected)
        results = [session.run(case) for case in selected]
        run = session.conclude(results, len(selected), session.unchecked())
        lines = [session.example_of(group) + "\n" for group in failure_groups(results)]
        lines += summary_lines(run)
        if update_known_failures and options.known_failures:
            update = session.update_of(run)
            write_atomically(options.known_failures, update.data)
            lines += [f"wrote {options.known_failures}", *update.notes()]
    hide = session.redactor.without_secrets
    return Report(
        printable(hide("\n".join([f"tensorproof: {session.redactor.impl}", "", *lines]))),
        ok=run.ok,
        results=[_case_result(session, result) for result in results],
        problems=[printable(hide(problem)) for problem in run.problems],
    )


def options_for(
    *,
    markers: Names | None,
    cases: Names | None,
    known_failures: StrPath | None,
    isolate: bool,
    pedantic: bool,
    hooks: Names,
    case_timeout: float,
) -> Options:
    """All but the subject."""
    expression = " or ".join(_listed("markers", markers))
    MarkerExpression(expression).validate()
    if not isinstance(case_timeout, int | float) or not case_timeout > 0:
        raise SetupError(f"case_timeout={case_timeout!r} is no positive number of seconds")
    return Options(
        impl="",
        search_path=(),
        hooks=_listed("hooks", hooks or None),
        isolate=isolate,
        cases=[canonical_id(case_id) for case_id in _listed("cases", cases)],
        markers=expression,
        pedantic=pedantic,
        known_failures=None if known_failures is None else Path(known_failures).expanduser(),
        seconds=case_timeout,
    )


def with_subject(options: Options, subject: object) -> Options:
    # pytest sets this. Tests that judge closures of one name would overwrite each other's saved inputs.
    caller = os.environ.get("PYTEST_CURRENT_TEST", "")
    options = replace(options, search_path=list(map(str, sys.path)), caller=caller)
    if isinstance(subject, str | os.PathLike) and not has_hooks(subject):
        return replace(options, impl=os.fspath(subject))
    if subject is None:
        raise SetupError("the subject is None")
    adapter = as_adapter(subject)
    return replace(options, impl=name_of(adapter), adapter=adapter)


def select(session: Session, cases: Iterable[Case]) -> list[Case]:
    expression = MarkerExpression(session.options.markers)
    return session.select(case for case in cases if expression.holds_for(case.markers))


def _case_result(session: Session, result: Result) -> CaseResult:
    detail = session.redactor.without_secrets(detail_of(result.finding))
    return CaseResult(
        id=result.id, outcome=result.outcome, detail=detail, fails=result.fails, known=result.known
    )


def wrong_call(error: SetupError, subject: object) -> ValueError:
    redactor = Redactor(subject if isinstance(subject, str) else "")
    return ValueError(printable(redactor.without_secrets(str(error))))


def _listed(parameter: str, names: Names | None) -> list[str]:
    if names is None:
        return []
    if isinstance(names, str):
        return [names]
    listed = list(names)
    if not listed:
        # It would mean all, which is not what a filter that came out empty asks for.
        raise SetupError(f"{parameter} is empty, so nothing would be checked")
    if not all(isinstance(name, str) for name in listed):
        raise SetupError(f"{parameter} takes strings, not {brief(listed)}")
    return listed
