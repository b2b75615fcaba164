"""The limits of a call of the subject, and the ways in which it can go wrong."""

from collections.abc import Callable
from dataclasses import dataclass

from tensorproof.conformance.core.results import Finding, Outcome, Raised


@dataclass(frozen=True)
class Limits:
    """Seconds, and bytes on top of what the worker already has.

    `memory` limits what is used. Past `cap` the system refuses to allocate, used or not.
    `maps_files` says that the peak would count the pages of a large mapped file, and so means little.
    A worker that is found in a compiler when its time is up has `seconds_if_compiling` in all.
    """

    seconds: float
    memory: int
    cap: int | None = None
    maps_files: bool = False
    seconds_if_compiling: float = 0

    def fault_of_peak(self, growth: int) -> "Fault | None":
        """For a call during which the peak of resident memory rose by so many bytes."""
        if growth <= self.memory or self.maps_files:
            return None
        return Fault(Outcome.MEMORY, f"used {growth >> 20:,} MiB; the limit was {self.memory >> 20:,} MiB")


@dataclass
class Watch:
    """The suite's watch on a worker, as seen from inside. A server needs it, since it outlives a call."""

    # Those of the task that is running.
    limits: Limits | None = None
    # Has the suite count time and memory anew from now on, under these limits.
    renew: Callable[[Limits], None] = lambda _: None


@dataclass(frozen=True)
class Refusal:
    """The subject raised an ordinary exception. What that means is for `Hook` to say."""

    raised: Raised
    # As in `Fault`.
    stack: tuple[str, ...] = ()
    # It is one that says "unsupported".
    outright: bool = False
    # It is a `NameError`, which no library raises on purpose.
    is_mistake: bool = False

    @property
    def message(self) -> str:
        return str(self.raised)

    def as_finding(self, outcome: Outcome) -> Finding:
        return Finding(outcome, self.message, raised=self.raised, place=next(iter(self.stack), ""))


@dataclass(frozen=True)
class Fault:
    """The subject broke the contract or took the worker down."""

    outcome: Outcome
    message: str
    output: str = ""
    # The subject's Python frames at that moment, innermost first.
    stack: tuple[str, ...] = ()

    @property
    def finding(self) -> Finding:
        place, *callers = self.stack or ("",)
        finding = Finding(self.outcome, self.message, place=place)
        return finding.adding(called="\n".join(callers), output=self.output)


class ContractError(Exception):
    """A hook returned something that the contract does not allow."""


class FaultError(Exception):
    """Ends a task with its argument: a `Fault`, a `Refusal`, or an `OSError` of the suite's own."""


class SetupError(Exception):
    """The run cannot start. The message is for the user."""
