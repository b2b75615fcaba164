"""`tensorproof.parametrize_with_checks`: one pytest item for each case, inside the user's own run."""

import functools
import hashlib
import inspect
import os
from collections.abc import Callable, Hashable
from contextlib import chdir, nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar, cast

import pytest

from tensorproof.checking import (
    Names,
    options_for,
    select,
    with_subject,
    wrong_call,
)
from tensorproof.conformance.core.replies import SetupError
from tensorproof.conformance.core.results import Result
from tensorproof.conformance.runner.debugging import error_behind
from tensorproof.conformance.session.options import DEFAULT_SECONDS, Options
from tensorproof.conformance.session.selection import catalogue_cases, is_asked
from tensorproof.conformance.session.session import Session
from tensorproof.conformance.session.verdict import checked_nothing, hidden_failures
from tensorproof.conformance.subjects.objects import pickled
from tensorproof.generators.cases import Case
from tensorproof.plugin import PARAMETRIZE
from tensorproof.reference.storage.mapped import StrPath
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
    __tracebackhide__ = True
    if inspect.isfunction(subject) and "check" in inspect.signature(subject).parameters:
        raise TypeError("write @parametrize_with_checks(...), with brackets")
    try:
        options = options_for(
            markers=markers,
            cases=cases,
            known_failures=known_failures and Path(known_failures).expanduser().absolute(),
            isolate=isolate,
            pedantic=pedantic,
            hooks=hooks,
            case_timeout=case_timeout,
        )
    except SetupError as error:
        raise wrong_call(error, subject) from None
    folder = os.getcwd()

    def parametrize(metafunc: pytest.Metafunc) -> None:
        subjects = _Subjects(options, subject, folder)
        metafunc.config.add_cleanup(subjects.close)
        ids = [*subjects.case_ids, VERDICT]
        metafunc.parametrize("check", [_Check(subjects, case_id) for case_id in ids], ids=ids)

    def decorate(test: F) -> F:
        if hasattr(test, PARAMETRIZE):
            raise TypeError(
                f"{test.__name__} has parametrize_with_checks twice; write a test for each subject"
            )

        @functools.wraps(test)
        def checked(*arguments: Any, **keywords: Any) -> None:
            __tracebackhide__ = True
            if not isinstance(check := keywords.get("check"), _Check):
                raise TypeError(
                    "parametrize_with_checks needs a pytest test; elsewhere use tensorproof.check"
                )
            test(*arguments, **keywords)
            if not check.calls:
                pytest.fail(f"{test.__name__} never called check(), so it checked nothing", pytrace=False)
            if check.ending:
                check.ending()

        setattr(checked, PARAMETRIZE, parametrize)
        return cast(F, checked)

    return decorate


@dataclass
class _Judged:
    """One subject, and what its items in this process have shown."""

    session: Session
    # While this is held, no other object can get its `id`.
    subject: object
    # By the id of each item, its cases that the subject has a hook for.
    cases: dict[str, list[Case]]
    results: dict[str, Result] = field(default_factory=dict)
    reported: set[str] = field(default_factory=set)

    def run(self, item_id: str) -> list[Result]:
        cases = [case for case in self.cases[item_id] if self.session.applies(case)]
        results = [self.session.run(case) for case in cases]
        self.results |= {result.id: result for result in results}
        return results

    def unreported_blockers(self) -> list[str]:
        """Each failure of a case that blocks others and has had no item here, once."""
        results = list(self.results.values())
        lines = [line for line in hidden_failures(self.session, results) if line not in self.reported]
        self.reported.update(lines)
        return lines

    def problems(self) -> list[str]:
        """Other processes may have run the items, so run as few as give a verdict."""
        tried = {hook for case_id in self.results for hook in self.session.judge.cases[case_id].hooks}
        for item_id, cases in self.cases.items():
            if all(case.id in self.results for case in cases):
                continue
            is_needed = not tried.issuperset(cases[0].hooks) or checked_nothing(list(self.results.values()))
            if is_needed and self.run(item_id):
                tried.update(cases[0].hooks)
        results = list(self.results.values())
        return list(self.session.conclude(results, len(results), unchecked=()).problems)


class _Subjects:
    """The items of one test, and the sessions that they share."""

    def __init__(self, options: Options, given: object, folder: str) -> None:
        self._options = options
        self._given = given
        # Where the name of a given subject was written. A fixture may leave that folder.
        self._folder = folder
        self._judged: dict[Hashable, _Judged] = {}
        # Why there are no cases. The one item says so, and the user's other tests still run.
        self._error = ""
        self.case_ids: list[str] = []
        try:
            self.case_ids = [case.id for case in self._collect()]
        except SetupError as error:
            self._error = str(wrong_call(error, given))

    def judged(self, subject: object, circumstances: Hashable) -> _Judged:
        """The subject as it is now. A session knows its findings, so it serves only equal circumstances."""
        __tracebackhide__ = True
        if self._error:
            pytest.fail(self._error, pytrace=False)
        if (subject is None) == (self._given is None):
            raise TypeError("give the subject either to parametrize_with_checks or to check, and not to both")
        subject = self._given if subject is None else subject
        try:
            # The items have been chosen, and one that this subject has no hook for is no wrong call.
            options = replace(with_subject(self._options, subject), cases=())
            key = (_identity(options, subject), circumstances)
            judged = self._judged.pop(key, None) or self._begin(options, subject)
        except SetupError as error:
            raise wrong_call(error, subject) from None
        self._judged[key] = judged
        if len(self._judged) > _KEPT_SUBJECTS:
            self._judged.pop(next(iter(self._judged))).session.close()
        return judged

    def close(self) -> None:
        while self._judged:
            self._judged.popitem()[1].session.close()

    def _collect(self) -> list[Case]:
        if self._given is None:
            return catalogue_cases(self._options.markers, self._options.cases)
        with self._open(with_subject(self._options, self._given)) as session:
            return select(session, session.cases)

    def _open(self, options: Options) -> Session:
        with chdir(self._folder) if self._given is not None and options.adapter is None else nullcontext():
            return Session(options)

    def _begin(self, options: Options, subject: object) -> _Judged:
        session = self._open(options)
        cases: dict[str, list[Case]] = {case_id: [] for case_id in self.case_ids}
        for case in session.cases:
            if case.id in cases:
                cases[case.id].append(case)
            elif case.is_for_each_name and case.rule in cases and is_asked(case, self._options.cases):
                cases[case.rule].append(case)
        return _Judged(session, subject, cases)


def _identity(options: Options, subject: object) -> Hashable:
    """Subjects that a worker could not tell apart are one."""
    if options.adapter is None:
        return options.impl
    return hashlib.sha256(pickled(options.adapter)).digest() if options.isolate else id(subject)


class _Check:
    """What the test gets as `check`. `id` is that of its case."""

    def __init__(self, subjects: _Subjects, case_id: str) -> None:
        self.id = case_id
        self.calls = 0
        # A skip or an expected failure. It waits for the end of the test, whose later checks may yet fail.
        self.ending: Callable[[], object] | None = None
        self._subjects = subjects
        self._parameters: Hashable = ()
        self._debugs = False

    def __repr__(self) -> str:
        return f"<check of {self.id}>"

    def begin(self, item: pytest.Function) -> None:
        """The item's other parameters may choose another backend, in ways that the subject does not show."""
        self.calls, self.ending = 0, None
        self._parameters = tuple(id(value) for value in item.callspec.params.values() if value is not self)
        self._debugs = getattr(item.config.option, "usepdb", False)

    def __call__(self, subject: object = None) -> None:
        """Fail, skip or pass as the case ends. A known failure is an expected one."""
        __tracebackhide__ = True
        self.calls += 1
        judged = self._subjects.judged(subject, circumstances=(self._parameters, self.calls))
        session = judged.session
        if self.id == VERDICT:
            problems = judged.problems()
            session.worker.discard()
            _fail_for(session, problems)
            return
        results = judged.run(self.id)
        failures = [result for result in results if result.fails]
        if failures and self._debugs and (error := error_behind(session, failures[0])):
            error.add_note(session.redactor.without_secrets(session.message(failures[0])))
            raise error
        _fail_for(session, [session.message(result) for result in failures])
        if any(part.blocked_by for result in results for part in result.finding.parts):
            # The item of the case that blocks this one may have been deselected.
            _fail_for(session, judged.unreported_blockers())
        if known := [result for result in results if result.known]:
            self.ending = self.ending or functools.partial(pytest.xfail, session.reason(known[0]))
        elif all(result.outcome.is_unchecked for result in results):
            reason = session.reason(results[0]) if results else "the case does not apply to the subject"
            self.ending = self.ending or functools.partial(pytest.skip, reason)


def _fail_for(session: Session, messages: list[str]) -> None:
    __tracebackhide__ = True
    if messages:
        pytest.fail(printable(session.redactor.without_secrets("\n\n".join(messages))), pytrace=False)
