"""What passes between the suite and its worker. A request is a function, its arguments and a limit."""

import io
import pickle
from dataclasses import dataclass
from typing import IO, Any

from tensorproof.conformance.core.results import Finding, Outcome, Raised

# Anything that Python's start-up prints comes before this line and is dropped.
GREETING = b"tensorproof worker ready\n"
_PLAIN_PACKAGES = ("builtins", "collections", "copyreg", "ml_dtypes", "numpy", "pathlib", "tensorproof")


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
    """Ends a task with its argument: a `Fault`, or an `OSError` of the suite's own."""


class SetupError(Exception):
    """The run cannot start. The message is for the user."""


class _PlainPickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        owner = value if isinstance(value, type) or callable(value) else type(value)
        if (getattr(owner, "__module__", None) or "builtins").partition(".")[0] not in _PLAIN_PACKAGES:
            raise pickle.PicklingError(f"a {type(value).__name__} is not plain data")
        return NotImplemented


def plain_reply(reply: object) -> bytes:
    """Pickle a reply. One that holds an object of the subject's becomes a `Fault`.

    To unpickle that object, the suite's own process would have to import the subject.
    """
    try:
        _PlainPickler(buffer := io.BytesIO(), protocol=5).dump(reply)
    except (pickle.PicklingError, TypeError, AttributeError) as error:
        return pickle.dumps(Fault(Outcome.ADAPTER_ERROR, f"the result cannot leave the worker: {error}"))
    return buffer.getvalue()


def send(stream: IO[bytes], message: object) -> None:
    stream.write(pickle.dumps(message, protocol=5))
    stream.flush()


def receive(stream: IO[bytes]) -> Any:
    return pickle.load(stream)
