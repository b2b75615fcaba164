"""Cases as pytest items."""

import pickle
from pathlib import Path
from typing import Any

import pytest

from tensorproof.conformance.message import failure_message
from tensorproof.conformance.outcomes import Result
from tensorproof.conformance.run import Suite
from tensorproof.generators.cases import Case
from tensorproof.reference.text import printable

# The attribute of a test report that carries its result, also from xdist's workers.
PAYLOAD = "tensorproof"


class CaseItem(pytest.Item):
    def __init__(self, *, case: Case, suite: Suite, **keywords: Any) -> None:
        super().__init__(**keywords)
        self.case = case
        self.suite = suite
        self.result: Result | None = None
        for marker in sorted(case.markers):
            self.add_marker(marker)

    def runtest(self) -> None:
        self.result = self.suite.run(self.case)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name

    def complete(self, report: pytest.TestReport) -> None:
        """Give pytest's report this case's outcome. No exception is raised, since tracebacks are slow."""
        if (result := self.result) is None:
            return
        setattr(report, PAYLOAD, pickle.dumps((result, self.suite.judge.unchecked())).hex())
        reason = printable(f"{result.outcome}: {result.finding.headline}")
        if result.fails:
            report.outcome = "failed"
            report.longrepr = failure_message(self.case, result, self.suite.again(self.case, result.outcome))
        elif result.known:
            report.outcome, report.wasxfail = "skipped", reason
        elif result.outcome.is_unchecked:
            report.outcome, report.longrepr = "skipped", (self.name, 0, reason)


def read_payload(report: pytest.TestReport) -> tuple[Result, list[str]] | None:
    """The result, and what the run so far could not check."""
    if not hasattr(report, PAYLOAD):
        return None
    payload: tuple[Result, list[str]] = pickle.loads(bytes.fromhex(getattr(report, PAYLOAD)))
    return payload
