"""One hook of the subject, and the policy that is the same for all.

Suites say what to send and what is right. Only `Hook` calls the worker, chooses limits, gates a case on its
basic one, says what a refusal means, and gives up.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from enum import Enum, auto
from typing import Concatenate, ParamSpec, TypeVar

from tensorproof.conformance.arrays.device import wants_device
from tensorproof.conformance.core.contract import HOOKS
from tensorproof.conformance.core.replies import Fault, Limits, Refusal, SetupError
from tensorproof.conformance.core.results import PASSED, Finding, Outcome, Raised
from tensorproof.conformance.core.work import Work
from tensorproof.conformance.subjects.subject import Subject
from tensorproof.conformance.suites.base.presence import Presence, presence
from tensorproof.conformance.worker.handle import LEAST_ROOM, Worker
from tensorproof.generators.cases import Case
from tensorproof.generators.hazards import hazard_of

P = ParamSpec("P")
R = TypeVar("R")

# The symptom of a case that was not tried, since the subject declares other dtypes or schemes.
UNDECLARED = "undeclared"
# So many cases may hang before a hook that has never answered is given up. One dtype alone may be at fault.
_PATIENCE = 4
# Any call on a GPU may have to start CUDA itself.
_DEVICE_SLOWDOWN = 3
# A program writes its results to files, of up to this size for a generated case.
_PROGRAM_ROOM = 2**25


class Need(Enum):
    """How far a hook must take an input. This decides what a refusal means."""

    # No refusal is excused.
    MANDATORY = auto()
    # The hook has the dtype or scheme. Only an outright refusal is excused, and only if that is undeclared.
    EXPECTED = auto()
    # A refusal says that the hook lacks the dtype, scheme or feature, unless it is declared.
    OPTIONAL = auto()
    # The input is valid, but any hook may refuse it.
    PERMITTED = auto()
    # Sound implementations disagree on whether the input is valid, so a refusal is a right answer.
    DISPUTED = auto()
    # A refusal is the right answer.
    INVALID = auto()


class Hook:
    """Raises `SetupError` if its declarations name a scheme that does not exist."""

    def __init__(self, name: str, worker: Worker, seconds: float) -> None:
        self.name = name
        self.worker = worker
        self.seconds = seconds
        # The limits of an ordinary call.
        self.work = HOOKS[name].work
        self.declares = worker.profile.hooks[name]
        # The dtypes or schemes that must work. None finds out by trying.
        self.declared = self._declared()
        # This hook's own findings on the cases that have no twin, by id.
        self.basics: dict[str, Finding] = {}
        self._hung: set[str] = set()
        self._refusals_with_room: set[Raised] = set()
        self._has_answered = False
        self._last_call_answered = False
        self._skipped_undeclared = False

    @property
    def presence(self) -> Presence:
        return presence(self.worker, self.declares)

    def is_declared(self, feature: str) -> bool:
        return feature in (self.declared or ())

    def call(
        self, work: Work, task: Callable[Concatenate[Subject, P], R], *args: P.args, **keywords: P.kwargs
    ) -> R | Refusal | Fault:
        """Run a task in the worker, under the limits for such work."""
        reply = self.worker.call(self._limits(work), task, *args, **keywords)
        if not isinstance(reply, Fault | Refusal):
            self._last_call_answered = True
        elif isinstance(reply, Fault) and reply.outcome is Outcome.TIMEOUT:
            self._last_call_answered = False
        return reply

    def attempt(self, case: Case, trial: Callable[[], Finding]) -> Finding:
        """Judge a case by `trial`, unless it is not to be tried. Every case goes through here."""
        finding = replace(self._too_dangerous(case) or self._given_up(case) or trial(), hook=self.name)
        self._check_room(finding)
        self._has_answered |= finding.loaded
        if finding.outcome is Outcome.TIMEOUT:
            self._hung.add(case.id)
        if case.twin is None:
            self.basics[case.id] = finding.without_input()
        return finding

    def excuse(self, feature: str) -> Finding | None:
        """Say why a kernel is not called at all. It need not survive what it never declared."""
        if self.declared is not None and feature not in self.declared:
            self._skipped_undeclared = True
            headline = f"{feature} is not declared for {self.name}"
            return Finding(Outcome.UNSUPPORTED, headline, symptom=UNDECLARED)
        return self.presence.skip

    def gate(self, basic_id: str, basic: Finding, must_be_right: bool = False) -> Finding | None:
        """Return a finding in place of trying a case, unless its basic case gave a result.

        A wrong result will do, since the other cases may show another fault, or explain this one.
        """
        if basic.loaded and not (must_be_right and basic.outcome.fails()):
            return None
        if basic.outcome.is_unchecked:
            return replace(basic, by_hook=())
        return blocked_by(basic_id, basic)

    def discount(self, finding: Finding, twin_id: str, twin: Finding) -> Finding:
        """Block a case that was tried although its twin gave no result, if it only repeats that.

        Such a refusal shows nothing. What else the hook did with the input still counts.
        """
        if twin.loaded or finding.loaded:
            return finding
        if finding.outcome in (Outcome.PASS, Outcome.UNSUPPORTED, Outcome.REFUSED_VALID, twin.outcome):
            return blocked_by(twin_id, twin)
        return finding

    def judge_refusal(self, refusal: Refusal, need: Need, feature: str = "") -> Finding:
        """Say what a refusal means. `feature` is the dtype or scheme that a declaration could demand."""
        if need is Need.INVALID:
            return PASSED
        if need is Need.DISPUTED and not refusal.outright:
            return Finding(Outcome.PASS, f"refused: {refusal.message}")
        if refusal.is_mistake:
            return refusal.as_finding(Outcome.ADAPTER_ERROR)
        if need in (Need.PERMITTED, Need.DISPUTED):
            return refusal.as_finding(Outcome.UNSUPPORTED)
        if need is Need.MANDATORY or self.is_declared(feature):
            return refusal.as_finding(Outcome.REFUSED_VALID)
        if need is Need.OPTIONAL or refusal.outright:
            return refusal.as_finding(Outcome.UNSUPPORTED)
        advice = "if this is a known limit, raise tensorproof.Unsupported"
        return refusal.as_finding(Outcome.REFUSED_VALID).adding(note=advice)

    def unchecked(self) -> Iterator[str]:
        if self._skipped_undeclared:
            yield f"{self.name} on what it does not declare"

    def _declared(self) -> frozenset[str] | None:
        if HOOKS[self.name].features == "dtypes":
            return None if self.declares.dtypes is None else frozenset(self.declares.dtypes)
        if self.declares.schemes is None:
            return None
        # Only a run on packed layers should pay for all their conventions.
        from tensorproof.reference.packed.schemes import schemes_named

        try:
            return frozenset(schemes_named(self.declares.schemes))
        except (TypeError, ValueError) as error:
            raise SetupError(f"Declares: {error}") from None

    def _limits(self, work: Work) -> Limits:
        timeouts = max(work.timeouts, work.timeouts_once_answered if self._last_call_answered else 0)
        unit = self.seconds * (_DEVICE_SLOWDOWN if wants_device(self.declares) else 1)
        seconds = timeouts * unit + work.seconds
        return Limits(seconds, work.memory, work.cap, work.maps_files, work.timeouts_if_compiling * unit)

    def _check_room(self, finding: Finding) -> None:
        """Raises `OSError` if the disk is full. Writers, programs and compilers refuse anything then."""
        if finding.outcome.fails():
            self.worker.require_room(_PROGRAM_ROOM if self.worker.profile.is_program else LEAST_ROOM)
        elif finding.raised and finding.raised not in self._refusals_with_room:
            self.worker.require_room(LEAST_ROOM)
            self._refusals_with_room.add(finding.raised)

    def _too_dangerous(self, case: Case) -> Finding | None:
        if self.worker.local and (hazard := hazard_of(case)):
            return Finding(Outcome.SKIPPED, f"the input {hazard}, so it needs a worker")
        return None

    def _given_up(self, case: Case) -> Finding | None:
        """After a hook has only ever hung, each further case would cost a full timeout."""
        if self._has_answered or len(self._hung) < _PATIENCE or case.id in self._hung:
            return None
        headline = f"not tried, since {self.name} has never answered"
        return Finding(Outcome.BLOCKED, headline, blocked_by=min(self._hung))


def blocked_by(case_id: str, finding: Finding) -> Finding:
    """The finding of a case that can show nothing, since this other one ended so."""
    blocked = Finding(
        Outcome.BLOCKED,
        f"it shows nothing, since {case_id} ends in {finding.outcome}",
        blocked_by=finding.blocked_by or case_id,
    )
    return blocked.adding(there=finding.headline)


def with_result(finding: Finding) -> Finding:
    """Mark the finding of a hook on arrays, for which any values at all are a usable result."""
    return replace(finding, loaded=finding.outcome.works or finding.outcome is Outcome.WRONG_VALUE)
