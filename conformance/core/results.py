"""How a case can end."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Literal

from tensorproof.generators.builders.tree import Tree

Execution = Literal["compiled", "emulated", "device"]
# What a loader may leave out, and still pass: names and shapes, their contents, the metadata, offsets of
# either form, and absolute ones, which show where it takes the data to start.
ASPECTS = ("tensors", "data", "metadata", "offsets", "data-start")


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

    @property
    def works(self) -> bool:
        """Whether the case was checked, and the subject did what it asks."""
        return self in (Outcome.PASS, Outcome.ADVISORY)

    @property
    def is_lacking(self) -> bool:
        """Whether the subject, and not the machine, is why the case went unchecked."""
        return self in (Outcome.UNSUPPORTED, Outcome.BLOCKED)

    @property
    def is_remarkable(self) -> bool:
        """Whether the case was checked, and there is more to say than that it passed."""
        return self is not Outcome.PASS and not self.is_unchecked

    def fails(self, pedantic: bool = False) -> bool:
        if self is Outcome.LENIENT:
            return pedantic
        return not self.is_unchecked and not self.works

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
class Raised:
    """An exception of the subject's."""

    type: str
    message: str

    def __str__(self) -> str:
        return f"{self.type}: {self.message}" if self.message else self.type


@dataclass(frozen=True)
class Finding:
    """What one try of a case showed. Text is made from it last, and is never parsed."""

    outcome: Outcome
    headline: str = ""
    # Labelled lines for the failure message.
    evidence: dict[str, str] = field(default_factory=dict)
    # The file to save.
    input: bytes | Tree | None = None
    # The subject returned a usable result, right or wrong.
    loaded: bool = False
    # A loader gave a block type as floats.
    decoded: bool = False
    # Of the `ASPECTS` that the file has, whether a loader gave each.
    aspects: dict[str, bool] = field(default_factory=dict)
    measurements: dict[str, float] = field(default_factory=dict)
    execution: Execution | None = None
    cause: Cause | None = None
    # What is wrong, in a word such as "shape". It tells apart failures that have no cause.
    symptom: str = ""
    hook: str = ""
    raised: Raised | None = None
    # The subject's line that raised, or at which its process ended.
    place: str = ""
    # The id of the case whose failure kept this one from showing anything.
    blocked_by: str = ""
    # Each hook's own finding, where several were tried.
    by_hook: tuple["Finding", ...] = ()

    @property
    def parts(self) -> tuple["Finding", ...]:
        """One finding for each hook that was tried."""
        return self.by_hook or (self,)

    @property
    def signature(self) -> str:
        """One word that changes when a case fails for another reason, or nothing if the outcome says all."""
        if self.outcome not in (Outcome.WRONG_VALUE, Outcome.REFUSED_VALID, Outcome.ADAPTER_ERROR):
            return ""
        if self.cause:
            return self.cause.id
        if self.raised:
            return re.sub(r"\W", "_", self.raised.type)
        return self.symptom or "unexplained"

    def because(self, cause: Cause | None) -> "Finding":
        return replace(self, cause=cause) if cause else self

    def adding(self, **evidence: str) -> "Finding":
        return replace(self, evidence=self.evidence | {label: it for label, it in evidence.items() if it})

    def without_input(self) -> "Finding":
        """A copy that is small enough to keep."""
        return replace(self, input=None, by_hook=tuple(part.without_input() for part in self.by_hook))


PASSED = Finding(Outcome.PASS)


def worst(findings: list[Finding]) -> Finding:
    """The first finding of the gravest kind."""
    return max(
        findings,
        key=lambda it: (it.outcome.fails(), it.outcome.fails(True), it.outcome != "pass"),
        default=PASSED,
    )


def aspects_of(findings: Iterable[Finding]) -> dict[str, dict[str, bool]]:
    """For each loader, whether it ever gave each aspect that it was asked for."""
    by_hook: dict[str, dict[str, bool]] = {}
    for finding in findings:
        for name, is_given in finding.aspects.items():
            aspects = by_hook.setdefault(finding.hook, {})
            aspects[name] = aspects.get(name, False) or is_given
    return by_hook


@dataclass(frozen=True, kw_only=True)
class Result:
    """A case's finding, and what it means for the run."""

    id: str
    rule: str
    area: str
    dtype: str
    scheme: str
    finding: Finding
    fails: bool
    # The known-failure file lets it through.
    known: bool
    # Whether it recurred in a fresh worker; None if it was not tried again.
    confirmed: bool | None
    # The path of the saved input.
    input: str | None

    @property
    def outcome(self) -> Outcome:
        return self.finding.outcome
