"""What passes between the suite and its worker. A request is a function, its arguments and a limit."""

import pickle
from dataclasses import dataclass
from typing import IO, Any

from tensorproof.conformance.outcomes import Finding, Outcome

# Anything that Python's start-up prints comes before this line and is dropped.
GREETING = b"tensorproof worker ready\n"


@dataclass(frozen=True)
class Limits:
    """Seconds, and bytes on top of what the worker already has.

    `memory` limits what is used. Past `cap` the system refuses to allocate, used or not.
    `maps_files` says that the peak would count the pages of a large mapped file, and so means little.
    """

    seconds: float
    memory: int
    cap: int | None = None
    maps_files: bool = False


@dataclass(frozen=True)
class Refusal:
    """The subject raised an ordinary exception. `outright`: one that says "unsupported"."""

    message: str
    outright: bool = False
    place: str = ""

    def as_finding(self, outcome: Outcome) -> Finding:
        """Where it was raised tells a fault of the adapter from one of the library."""
        return Finding(outcome, self.message).adding(raised=self.place * outcome.fails())


@dataclass(frozen=True)
class Fault:
    """The subject broke the contract or took the worker down."""

    outcome: Outcome
    message: str
    output: str = ""

    @property
    def finding(self) -> Finding:
        return Finding(self.outcome, self.message).adding(output=self.output)


class ContractError(Exception):
    """A hook returned something that the contract does not allow."""


class FaultError(Exception):
    """Ends a task with the `Fault` that is its argument."""


class SetupError(Exception):
    """The run cannot start. The message is for the user."""


def send(stream: IO[bytes], message: object) -> None:
    stream.write(pickle.dumps(message, protocol=5))
    stream.flush()


def receive(stream: IO[bytes]) -> Any:
    return pickle.load(stream)
