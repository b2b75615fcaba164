"""`tensorproof.parametrize_with_checks`: one pytest item for each case, inside the user's own run."""

import functools
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast

import pytest

from tensorproof.checking import (
    Names,
    StrPath,
    options_for,
    select,
    with_subject,
    wrong_calls,
)
from tensorproof.conformance.core.results import Result
from tensorproof.conformance.runner.debugging import error_behind
from tensorproof.conformance.session.options import DEFAULT_SECONDS, Options
from tensorproof.conformance.session.selection import catalogue_cases
from tensorproof.conformance.session.session import Session
from tensorproof.conformance.session.verdict import checked_nothing, hidden_failures
from tensorproof.conformance.subjects.objects import pickled
from tensorproof.generators.cases import Case
from tensorproof.plugin import PARAMETRIZE
from tensorproof.reference.text import printable

F = TypeVar("F", bound=Callable[..., Any])

# The id of the last item, which fails for what no single case shows.
VERDICT = "verdict"
# A fixture may give a few subjects in turn, or a new one each time. Each holds a process.
_KEPT_SUBJECTS = 4


def parametrize_with_checks(
    subject: object = None,
    *,
    markers: Names | None = None,
    cases: Names | None = None,
    known_failures: StrPath | None = None,
    isolate: bool = True,
    pedantic: bool = False,
    hooks: Names = (),
    case_timeout: float = DEFAULT_SECONDS,
) -> Callable[[F], F]:
    """Run a test once for each case. It takes the argument `check`, and calls it.

    The keywords are those of `tensorproof.check`. A subject that comes from a fixture is left out here, and
    given as `check(subject)`.
    """
    with wrong_calls(subject):
        options = options_for(markers, cases, known_failures, isolate, pedantic, hooks, case_timeout)

    def parametrize(metafunc: pytest.Metafunc) -> None:
        subjects = _Subjects(options, subject, debugs=getattr(metafunc.config.option, "usepdb", False))
        metafunc.config.add_cleanup(subjects.close)
        ids = [*subjects.case_ids(), VERDICT]
        metafunc.parametrize("check", [_Check(subjects, case_id) for case_id in ids], ids=ids)

    def decorate(test: F) -> F:
        @functools.wraps(test)
        def checked(*arguments: Any, **keywords: Any) -> None:
            __tracebackhide__ = True
            keywords["check"].was_called = False
            test(*arguments, **keywords)
            if not keywords["check"].was_called:
                pytest.fail(f"{test.__name__} never called check(), so it checked nothing", pytrace=False)

        setattr(checked, PARAMETRIZE, parametrize)
        return cast(F, checked)

    return decorate


@dataclass
class _Judged:
    """One subject, and what its items in this process have shown."""

    session: Session
    # While this is held, no other object can get its `id`.
    subject: object
    results: dict[str, Result] = field(default_factory=dict)
    reported: set[str] = field(default_factory=set)

    def run(self, case: Case) -> Result:
        if case.id not in self.results:
            self.results[case.id] = self.session.run(case)
        return self.results[case.id]

    def unreported_blockers(self) -> list[str]:
        """Each failure of a case that blocks others and has had no item here, once."""
        results = list(self.results.values())
        lines = [line for line in hidden_failures(self.session, results) if line not in self.reported]
        self.reported.update(lines)
        return lines

    def problems(self) -> list[str]:
        """Other processes may have run the items, so run as few cases as give a verdict."""
        cases = self.session.judge.cases
        tried = {hook for case_id in self.results for hook in cases[case_id].hooks}
        for case in select(self.session, self.session.cases):
            if not tried.issuperset(case.hooks) or checked_nothing(list(self.results.values())):
                self.run(case)
                tried.update(case.hooks)
        results = list(self.results.values())
        return list(self.session.conclude(results, len(results), unchecked=()).problems)


class _Subjects:
    """The sessions that the items of one test share."""

    def __init__(self, options: Options, given: object, debugs: bool) -> None:
        self.debugs = debugs
        self._options = options
        self._given = given
        self._judged: dict[Hashable, _Judged] = {}
        # Why the given subject cannot be judged. Its one item says so, and the user's other tests still run.
        self._error = ""

    def case_ids(self) -> list[str]:
        try:
            if self._given is None:
                with wrong_calls(None):
                    return [case.id for case in catalogue_cases(self._options.markers, self._options.cases)]
            session = self.judged(None).session
            selected = select(session, session.cases)
        except ValueError as error:
            self._error = str(error)
            return []
        # The items may be deselected, or run much later.
        session.worker.discard()
        return [case.id for case in selected]

    def judged(self, subject: object) -> _Judged:
        if self._error:
            pytest.fail(self._error, pytrace=False)
        if (subject is None) == (self._given is None):
            raise TypeError("give the subject either to parametrize_with_checks or to check, and not to both")
        with wrong_calls(self._given if subject is None else subject):
            key = None if subject is None else self._key_of(subject)
            subject = self._given if subject is None else subject
            judged = self._judged.pop(key, None) or _Judged(
                Session(with_subject(self._options, subject)), subject
            )
        self._judged[key] = judged
        if len(self._judged) > _KEPT_SUBJECTS:
            self._judged.pop(next(iter(self._judged))).session.close()
        return judged

    def close(self) -> None:
        while self._judged:
            self._judged.popitem()[1].session.close()

    def _key_of(self, subject: object) -> Hashable:
        """Subjects that a worker could not tell apart share one."""
        options = with_subject(self._options, subject)
        if options.adapter is None:
            return options.impl
        return pickled(options.adapter) if options.isolate else id(subject)


class _Check:
    """What the test gets as `check`. `id` is that of its case."""

    def __init__(self, subjects: _Subjects, case_id: str) -> None:
        self.id = case_id
        self.was_called = False
        self._subjects = subjects

    def __repr__(self) -> str:
        return f"<check of {self.id}>"

    def __call__(self, subject: object = None) -> None:
        """Fail, skip or pass as the case ends. A known failure is an expected one."""
        __tracebackhide__ = True
        self.was_called = True
        judged = self._subjects.judged(subject)
        session = judged.session
        if self.id == VERDICT:
            problems = judged.problems()
            session.worker.discard()
            _fail_for(session, problems)
            return
        own = [
            case
            for case in session.cases
            if case.id == self.id or (case.is_for_each_name and case.rule == self.id)
        ]
        results = [judged.run(case) for case in select(session, own)]
        failures = [result for result in results if result.fails]
        if failures and self._subjects.debugs and (error := error_behind(session, failures[0])):
            error.add_note(session.redactor.without_secrets(session.message(failures[0])))
            raise error
        _fail_for(session, [session.message(result) for result in failures])
        if any(part.blocked_by for result in results for part in result.finding.parts):
            # The item of the case that blocks this one may have been deselected.
            _fail_for(session, judged.unreported_blockers())
        if known := [result for result in results if result.known]:
            pytest.xfail(session.reason(known[0]))
        if not results:
            pytest.skip("the case does not apply to the subject")
        if all(result.outcome.is_unchecked for result in results):
            pytest.skip(session.reason(results[0]))


def _fail_for(session: Session, messages: list[str]) -> None:
    __tracebackhide__ = True
    if messages:
        pytest.fail(printable(session.redactor.without_secrets("\n\n".join(messages))), pytrace=False)
