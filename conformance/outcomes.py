"""How a case can end."""

from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Literal

from tensorproof.generators.tree import Tree

Execution = Literal["compiled", "emulated", "device"]


class Outcome(StrEnum):
    PASS = "pass"
    WRONG_VALUE = "wrong-value"
    REFUSED_VALID = "refused-valid"
    ACCEPTED_INVALID = "accepted-invalid"
    CRASH = "crash"
    TIMEOUT = "timeout"
    MEMORY = "memory"
    ADAPTER_ERROR = "adapter-error"
    LENIENT = "lenient"
    ADVISORY = "advisory"
    UNSUPPORTED = "unsupported"
    SKIPPED = "skipped"
    BLOCKED = "blocked"

    @property
    def is_loss(self) -> bool:
        """Whether the worker is lost. Which of the three occurs depends on the machine."""
        return self in (Outcome.CRASH, Outcome.TIMEOUT, Outcome.MEMORY)

    @property
    def is_unchecked(self) -> bool:
        return self in (Outcome.UNSUPPORTED, Outcome.SKIPPED, Outcome.BLOCKED)

    def fails(self, pedantic: bool = False) -> bool:
        if self is Outcome.LENIENT:
            return pedantic
        return not self.is_unchecked and self not in (Outcome.PASS, Outcome.ADVISORY)

    def matches(self, other: "Outcome") -> bool:
        return self is other or (self.is_loss and other.is_loss)


@dataclass(frozen=True)
class Cause:
    """Why a result is wrong. One is given only if it predicts which elements are wrong and which right."""

    # The same for one fault whatever the dtype, input or hook. Known-failure files store it.
    id: str
    text: str
    # Each set of `Declares` arguments, such as `compute="F16"`, under which the result is right.
    # The most modest comes first.
    declarations: tuple[str, ...] = ()


@dataclass(frozen=True)
class Finding:
    """What one try of a case showed.

    `evidence` holds labelled lines for the failure message, and `input` the file to save.
    `loaded` says that the subject returned a usable result, right or wrong, and `decoded`
    that a loader gave a block type as floats. `execution` tells how GPU code was tried.
    """

    outcome: Outcome
    headline: str = ""
    evidence: dict[str, str] = field(default_factory=dict)
    input: bytes | Tree | None = None
    loaded: bool = False
    decoded: bool = False
    measurements: dict[str, float] = field(default_factory=dict)
    execution: Execution | None = None
    cause: Cause | None = None
    # What is wrong, in a word such as "shape". It tells apart failures that have no cause.
    symptom: str = ""

    def because(self, cause: Cause | None) -> "Finding":
        return replace(self, cause=cause) if cause else self

    def adding(self, **evidence: str) -> "Finding":
        return replace(self, evidence=self.evidence | {label: it for label, it in evidence.items() if it})


PASSED = Finding(Outcome.PASS)


def worst(findings: list[Finding]) -> Finding:
    """The first finding of the gravest kind."""
    return max(
        findings,
        key=lambda it: (it.outcome.fails(), it.outcome.fails(True), it.outcome != "pass"),
        default=PASSED,
    )


@dataclass(frozen=True)
class Result:
    """A case as the report has it. `confirmed` is None if it was not tried again in a fresh worker."""

    id: str
    rule: str
    area: str
    outcome: Outcome
    detail: str
    fails: bool
    known: bool
    confirmed: bool | None
    input: str | None
    measurements: dict[str, float]
    execution: Execution | None
