"""What passes between the suite and its worker. A request is a function, its arguments and a limit."""

import io
import pickle
from typing import IO, Any

from tensorproof.conformance.core.replies import Fault
from tensorproof.conformance.core.results import Outcome

# Anything that Python's start-up prints comes before this line and is dropped.
GREETING = b"tensorproof worker ready\n"
_PLAIN_PACKAGES = ("builtins", "collections", "copyreg", "ml_dtypes", "numpy", "pathlib", "tensorproof")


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
