"""The worker's main loop."""

import faulthandler
import gc
import os
import signal
import sys
from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial
from typing import IO, Any

from tensorproof.conformance.arrays.device import device_fault
from tensorproof.conformance.core.lasting import lasting
from tensorproof.conformance.core.replies import (
    Fault,
    Limits,
    Refusal,
)
from tensorproof.conformance.subjects.subject import Profile, Subject
from tensorproof.conformance.subjects.supervisor import die_with_parent
from tensorproof.conformance.worker.calls import reply_of
from tensorproof.conformance.worker.memory import cap, forbid_core_dumps, peak_resident
from tensorproof.conformance.worker.pipes import GREETING, plain_reply, receive, send


def main(stack_pipe: int) -> None:
    """`stack_pipe` is the descriptor on which the suite can ask where the subject is."""
    requests, replies = _claim_streams()
    forbid_core_dumps()
    faulthandler.enable(all_threads=False)
    if sys.platform != "win32":
        os.set_inheritable(stack_pipe, False)
        # This answers even while native code holds the interpreter.
        faulthandler.register(signal.SIGUSR1, stack_pipe, all_threads=False)
    die_with_parent()
    replies.write(b"\n" + GREETING)
    replies.flush()
    subject = Subject()
    subject.watch.renew = partial(send, replies)
    with suppress(EOFError, BrokenPipeError):
        while True:
            task, arguments, limits = receive(requests)
            reply = _run(task, subject, arguments, limits)
            replies.write(plain_reply(device_fault() or reply))
            replies.flush()


def _claim_streams() -> tuple[IO[bytes], IO[bytes]]:
    """Keep the pipes for ourselves, so that the subject can print and read without harm."""
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    return requests, replies


def _run(task: Callable[..., Any], subject: Subject, arguments: tuple[Any, ...], limits: Limits) -> Any:
    def capped() -> Any:
        with cap(limits.cap):
            return task(subject, *arguments)

    subject.watch.limits = limits
    peak = peak_resident()
    with lasting() if task is Subject.load else nullcontext():
        reply = reply_of(capped)
    if isinstance(reply, Profile):
        # Some cases collect garbage, which should not walk all of torch each time.
        gc.freeze()
    if isinstance(reply, OSError) or (isinstance(reply, Fault) and reply.outcome.is_loss):
        return reply
    if fault := limits.fault_of_peak(peak_resident() - peak):
        return replace(fault, stack=reply.stack if isinstance(reply, Refusal) else ())
    return reply
