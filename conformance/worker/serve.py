"""The worker's main loop."""

import ctypes
import faulthandler
import os
import signal
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any

from tensorproof.conformance.contract import Unsupported
from tensorproof.conformance.device.runtime import device_fault
from tensorproof.conformance.outcomes import Outcome
from tensorproof.conformance.worker.memory import cap, forbid_core_dumps, peak_resident
from tensorproof.conformance.worker.protocol import (
    GREETING,
    ContractError,
    Fault,
    FaultError,
    Limits,
    Refusal,
    receive,
    send,
)
from tensorproof.conformance.worker.subject import Subject

_MAX_MESSAGE = 400
_PR_SET_PDEATHSIG = 1


def main() -> None:
    requests, replies = _claim_streams()
    forbid_core_dumps()
    faulthandler.enable(all_threads=False)
    if sys.platform == "linux":
        # A hung worker must not outlive a suite that was killed.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    replies.write(b"\n" + GREETING)
    replies.flush()
    subject = Subject()
    with suppress(EOFError, BrokenPipeError):
        while True:
            task, arguments, limits = receive(requests)
            reply = _run(task, subject, arguments, limits)
            send(replies, device_fault() or reply)


def _claim_streams() -> tuple[IO[bytes], IO[bytes]]:
    """Keep the pipes for ourselves, so that the subject can print and read without harm."""
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    return requests, replies


def _run(task: Callable[..., Any], subject: Subject, arguments: tuple[Any, ...], limits: Limits) -> Any:
    peak = peak_resident()
    try:
        with cap(limits.cap):
            reply = task(subject, *arguments)
    except ContractError as error:
        reply = Fault(Outcome.ADAPTER_ERROR, str(error))
    except FaultError as error:
        return error.args[0]
    except MemoryError as error:
        error.__traceback__ = None
        return Fault(Outcome.MEMORY, f"an allocation far beyond the input's size failed: {_describe(error)}")
    except Exception as error:
        reply = Refusal(_describe(error), isinstance(error, Unsupported | NotImplementedError), _place(error))
    except BaseException as error:
        return Fault(Outcome.CRASH, f"{_describe(error)}, which is no ordinary exception")
    if (growth := peak_resident() - peak) > limits.memory and not limits.maps_files:
        return Fault(Outcome.MEMORY, f"used {growth >> 20:,} MiB; the limit was {limits.memory >> 20:,} MiB")
    return reply


def _place(error: Exception) -> str:
    frame, line = list(traceback.walk_tb(error.__traceback__))[-1]
    is_ours = frame.f_globals.get("__name__", "").startswith(
        ("tensorproof.conformance.worker", "tensorproof.conformance.programs")
    )
    return (
        ""
        if is_ours
        else f"in {frame.f_code.co_name}, {os.path.basename(frame.f_code.co_filename)}, line {line}"
    )


def _describe(error: BaseException) -> str:
    text = " ".join(traceback.format_exception_only(error)[0].split())
    return text if len(text) <= _MAX_MESSAGE else text[:_MAX_MESSAGE] + "..."
