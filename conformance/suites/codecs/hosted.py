"""A subject's codec inside the worker, seen through NumPy arrays."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import replace
from typing import Any

import numpy as np

from tensorproof.conformance.arrays.buffers import hand_over
from tensorproof.conformance.arrays.device import runtime_for
from tensorproof.conformance.arrays.snapshot import view_tensor
from tensorproof.conformance.core.replies import ContractError
from tensorproof.conformance.core.results import Cause, Finding, Outcome
from tensorproof.conformance.core.stacks import refusal_of
from tensorproof.conformance.subjects.subject import Subject
from tensorproof.conformance.suites.base.stops import Stop
from tensorproof.conformance.suites.codecs.claims import codecs_of
from tensorproof.reference.codecs.codec import Codec
from tensorproof.reference.codecs.states import Values
from tensorproof.reference.declares import Declares
from tensorproof.reference.dtypes.plain import plain_values
from tensorproof.reference.dtypes.table import DTYPES
from tensorproof.reference.text import counted

# Longer inputs keep every thread, so that a race can show.
_THREADED = 2**16
LENGTH = "length"


def unsupported(reason: str) -> Stop:
    return Stop(Finding(Outcome.UNSUPPORTED, reason))


class Hosted:
    def __init__(self, codec: Codec, declares: Declares, deadline: float) -> None:
        self.codec = codec
        self._declares = declares
        self._deadline = deadline
        self._halfway = (time.monotonic() + deadline) / 2

    def has_time(self) -> bool:
        """Whether round trips that are not essential may go on."""
        return time.monotonic() < self._halfway

    def call(self, what: str, function: Callable[..., Any], *arguments: Any) -> Any:
        """Run the subject's code, which is blamed for any exception."""
        if time.monotonic() > self._deadline:
            reason = "the codec is too slow for this many round trips; a larger --case-timeout allows more"
            raise Stop(Finding(Outcome.SKIPPED, reason))
        try:
            return function(*arguments)
        except (MemoryError, ContractError):
            raise
        except Exception as error:
            refusal = refusal_of(error)
            # `Probe.call` has the hook judge the refusal.
            finding = replace(
                refusal.as_finding(Outcome.REFUSED_VALID), headline=f"{what} raised {refusal.message}"
            )
            raise Stop(finding, "" if refusal.is_mistake else what, refusal) from None

    def array(self, values: Values) -> Any:
        """A copy of the declared kind."""
        if runtime := runtime_for(self._declares):
            return runtime.upload(values, "F32")
        return hand_over(np.array(values, np.float32).view(np.uint32), "F32", self._declares.arrays)

    def encode(self, values: Values) -> Any:
        return self.call("encode", self.codec.encode, self.array(values))

    def decode(self, state: Any, length: int) -> Values:
        values = as_values(self.call("decode", self.codec.decode, state))
        if values.shape != (length,):
            raise Stop(_wrong_shape(values, length), LENGTH)
        return values

    def trip(self, values: Values) -> Values:
        return self.decode(self.encode(values), values.size)


def run(
    subject: Subject,
    declares: Declares,
    names: tuple[str, ...],
    seconds: float,
    task: Callable[..., Any],
    *arguments: Any,
) -> Any:
    """The worker's entry: `task(*codecs, *arguments)`, which starts no call of a codec after `seconds`."""
    codecs, deadline = codecs_of(subject), time.monotonic() + seconds
    is_long = any(isinstance(it, np.ndarray) and it.size > _THREADED for it in arguments)
    try:
        with nullcontext() if is_long else _one_thread():
            return task(*(Hosted(codecs[name], declares, deadline) for name in names), *arguments)
    except Stop as stop:
        return stop


def as_values(result: Any) -> Values:
    """A float32 copy of any array of real numbers."""
    if isinstance(result, list) and all(isinstance(it, int | float | np.number) for it in result):
        result = np.array(result, np.float64)
    if not isinstance(result, np.ndarray) or result.dtype.kind not in "fiu":
        tensor = view_tensor("decoded", result)
        dtype = DTYPES.get(tensor.dtype)
        is_real = dtype is not None and not dtype.is_block and dtype.kind in ("float", "int", "uint")
        if not dtype or not is_real or tensor.data is None or isinstance(result, bytes | bytearray):
            raise ContractError(f"decode returned a {type(result).__name__} that is no array of real numbers")
        result = plain_values(dtype, np.frombuffer(tensor.data, np.uint8)).reshape(tensor.shape)
    with np.errstate(all="ignore"):
        return np.array(result, np.float32)


@contextmanager
def _one_thread() -> Iterator[None]:
    """On a busy machine, torch's threads spend ten times as long waiting for each other as working."""
    with ExitStack() as stack:
        if (torch := sys.modules.get("torch")) and hasattr(torch, "set_num_threads"):
            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(1)
        yield


def _wrong_shape(values: Values, length: int) -> Finding:
    if values.ndim != 1:
        headline = f"the shape [{length}] came back as {list(values.shape)}"
        return Finding(Outcome.WRONG_VALUE, headline, symptom="shape")
    effect = "padding is decoded too" if values.size > length else "values dropped at the end are lost"
    return Finding(
        Outcome.WRONG_VALUE,
        f"{counted(length, 'value')} came back as {values.size:,}",
        cause=Cause("length-not-stored", f"the state holds no length, so {effect}"),
    )
