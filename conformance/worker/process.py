"""One worker process, watched for time and memory."""

import os
import queue
import select
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import IO, Any

from tensorproof.conformance.core.progress import ACTIVITY
from tensorproof.conformance.core.replies import Fault, Limits
from tensorproof.conformance.core.results import Outcome
from tensorproof.conformance.core.stacks import is_in_compiler, stack_in
from tensorproof.conformance.subjects.deaths import death_of, last_lines
from tensorproof.conformance.worker.crawls import Course, course_of, end_if_called_off
from tensorproof.conformance.worker.interpreters import INTERPRETERS
from tensorproof.conformance.worker.pipes import GREETING, receive, send

if sys.platform != "win32":
    import fcntl

_PIPE_BYTES = 2**20
_POLL_SECONDS = 0.02
# The wait for a stack to begin, and then for each further part of it.
_STACK_SECONDS = (1.0, 0.05)
_ENDED = object()


class WorkerProcess:
    def __init__(self, search_path: Sequence[str], folder: str) -> None:
        self._interpreter = INTERPRETERS.take(search_path, folder)
        self._child, self._stacks = self._interpreter.child, self._interpreter.stacks
        self._process = self._child.process
        _widen(self._process.stdin, self._process.stdout)
        self._growth = self._interpreter.growth
        self._replies: queue.SimpleQueue[Any] = queue.SimpleQueue()
        threading.Thread(target=self._read_replies, args=(self._process.stdout,), daemon=True).start()

    def call(self, task: Callable[..., Any], arguments: tuple[Any, ...], limits: Limits) -> Any:
        """Run `task(subject, *arguments)` in the worker. After a lost worker's `Fault`, call `stop`."""
        assert self._process.stdin
        self._child.output = b""
        self._growth.begin()
        deadline = time.monotonic() + limits.seconds
        course = None
        with suppress(OSError):
            send(self._process.stdin, (task, arguments, limits))
        while True:
            try:
                reply = self._replies.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                end_if_called_off()
                if course is None and (course := course_of(self._growth, limits, deadline)):
                    if course is Course.ENDED:
                        return Fault(Outcome.MEMORY, "stopped on its way to the limit")
                    deadline += limits.seconds * (course is Course.IN_COMPANY)
                is_late = time.monotonic() > deadline
                if (
                    is_late
                    and (more := limits.seconds_if_compiling - limits.seconds) > 0
                    and self._compiles()
                ):
                    deadline, limits = deadline + more, replace(limits, seconds=limits.seconds_if_compiling)
                    continue
                if fault := self._watch(limits, is_late):
                    return fault
            else:
                if not isinstance(reply, Limits):
                    ACTIVITY.calls += 1
                    return self._death() if reply is _ENDED else reply
                # A server is starting, or has started.
                deadline, limits = time.monotonic() + reply.seconds, reply
                self._growth.begin()

    def stop(self) -> None:
        """End the worker and all that it started."""
        self._interpreter.end()

    def _watch(self, limits: Limits, is_late: bool) -> Fault | None:
        if self._process.poll() is not None:
            return self._death()
        if self._growth.exceeds(limits.memory):
            message = f"stopped on passing the limit of {limits.memory >> 20:,} MiB"
            return Fault(Outcome.MEMORY, message, stack=self._stack())
        if is_late:
            message = f"no answer within {limits.seconds:g} s"
            return Fault(Outcome.TIMEOUT, message, last_lines(self._child.output), self._stack())
        return None

    def _compiles(self) -> bool:
        """A worker without a stack to show has the benefit of the doubt."""
        dump = self._dump()
        return not dump or is_in_compiler(dump) or bool(self._growth.children())

    def _stack(self) -> tuple[str, ...]:
        return stack_in(self._dump())

    def _dump(self) -> str:
        """Ask a worker that is about to be stopped where the subject is."""
        if sys.platform == "win32":
            return ""
        self._process.send_signal(signal.SIGUSR1)
        dump = b""
        while select.select([self._stacks], [], [], _STACK_SECONDS[bool(dump)])[0]:
            if not (part := os.read(self._stacks, 65536)):
                break
            dump += part
        return dump.decode(errors="replace")

    def _death(self) -> Fault:
        try:
            code = self._process.wait(2)
        except subprocess.TimeoutExpired:
            return Fault(
                Outcome.CRASH, "the worker's pipe was closed or written to", last_lines(self._child.output)
            )
        return death_of("the process", code, self._child.last_output(seconds=0.5))

    def _read_replies(self, stream: IO[bytes]) -> None:
        # A worker that dies in mid-reply, or whose memory is damaged, can make pickle raise anything.
        with stream, suppress(Exception):
            while stream.readline() not in (GREETING, b""):
                pass
            while True:
                self._replies.put(receive(stream))
        self._replies.put(_ENDED)


def _widen(*pipes: IO[bytes] | None) -> None:
    """Wide pipes carry arrays faster. A container, or a user with many pipes, may not have them."""
    if sys.platform == "linux":
        for pipe in filter(None, pipes):
            with suppress(OSError):
                fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
