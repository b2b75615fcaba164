"""Cases as pytest items."""

import pickle
from pathlib import Path
from typing import Any

import pytest

from tensorproof.conformance.core.results import Result
from tensorproof.conformance.runner.endings import trouble_in
from tensorproof.conformance.session.session import Session
from tensorproof.conformance.suites.base.hook import UNDECLARED
from tensorproof.generators.cases import Case
from tensorproof.generators.spelling import with_dtype_names

# The attribute of a test report that carries its result, also from xdist's workers.
PAYLOAD = "tensorproof"
# The one that says why the run cannot go on.
TROUBLE = "tensorproof_trouble"
# The one that is set if the subject's declarations kept the case from being tried.
UNTRIED = "tensorproof_untried"


class CaseItem(pytest.Item):
    def __init__(self, *, case: Case, suite_run: Session, **keywords: Any) -> None:
        super().__init__(**keywords)
        self.case = case
        # pytest has a `session` of its own here.
        self.suite_run = suite_run
        self.result: Result | None = None
        self.trouble = ""
        # For -k, which ignores letter case but tells Q4_K from q4-k.
        self.extra_keyword_matches.add(with_dtype_names(case.id))
        for marker in sorted(case.markers):
            self.add_marker(marker)

    def runtest(self) -> None:
        try:
            self.result = self.suite_run.run(self.case)
        except OSError as error:
            # Every later verdict would be the machine's, not the subject's.
            self.end_the_run(trouble_in(error))
            return
        if self.result.fails and getattr(self.config.option, "usepdb", False):
            self._debug(self.result)

    def end_the_run(self, reason: str) -> None:
        self.session.shouldstop = self.trouble = reason

    def _debug(self, result: Result) -> None:
        from tensorproof.conformance.runner.debugging import error_behind, step_through

        # pytest opens its debugger on the innermost frame, which is the subject's.
        if error := error_behind(self.suite_run, result):
            raise error
        step_through(self.suite_run, result, self.config)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name

    def complete(self, report: pytest.TestReport) -> None:
        """Give pytest's report this case's outcome. No exception is raised, since tracebacks are slow."""
        if self.trouble:
            report.outcome, report.longrepr = "skipped", (self.name, 0, "the run ended here")
            setattr(report, TROUBLE, self.trouble)
        if (result := self.result) is None:
            return
        setattr(report, PAYLOAD, pickle.dumps((result, self.suite_run.unchecked())).hex())
        reason = self.suite_run.reason(result)
        if result.fails:
            report.outcome = "failed"
            # This goes into JUnit.
            report.longrepr = self.suite_run.redactor.public(self.suite_run.message(result))
        elif result.known:
            report.outcome, report.wasxfail = "skipped", reason
        elif result.outcome.is_unchecked:
            report.outcome, report.longrepr = "skipped", (self.name, 0, reason)
            setattr(report, UNTRIED, all(part.symptom == UNDECLARED for part in result.finding.parts))


def read_payload(report: pytest.TestReport) -> tuple[Result, list[str]] | None:
    """The result, and what the run so far could not check."""
    if not hasattr(report, PAYLOAD):
        return None
    payload: tuple[Result, list[str]] = pickle.loads(bytes.fromhex(getattr(report, PAYLOAD)))
    return payload
