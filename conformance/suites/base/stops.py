"""Ending a case from deep inside a check that makes many calls."""

from typing import Any

from tensorproof.conformance.core.replies import Fault, Refusal
from tensorproof.conformance.core.results import Finding, Outcome


class Stop(Exception):
    """The case ends in this finding. If the subject refused, `at` says in which of its functions."""

    def __init__(self, finding: Finding, at: str = "", refusal: Refusal | None = None) -> None:
        super().__init__(finding, at, refusal)
        self.finding = finding
        self.at = at
        self.refusal = refusal


def answer_in(reply: Any) -> Any:
    """The result of a task that catches the subject's own exceptions. Raises `Stop` for any other reply."""
    if isinstance(reply, Stop):
        raise reply
    if isinstance(reply, Fault):
        raise Stop(reply.finding)
    if isinstance(reply, Refusal):
        # Our own task choked on what the subject left behind.
        raise Stop(reply.as_finding(Outcome.ADAPTER_ERROR))
    return reply
