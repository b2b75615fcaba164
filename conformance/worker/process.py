"""One worker process, watched for time and memory."""

import json
import os
import queue
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import IO, Any

import psutil

from tensorproof.conformance.outcomes import Outcome
from tensorproof.conformance.worker.deaths import OUTPUT_BYTES, death_of, last_lines
from tensorproof.conformance.worker.protocol import GREETING, Fault, Limits, receive, send

_START = (
    "import json, sys; sys.path[:] = json.loads(sys.argv.pop());"
    "from tensorproof.conformance.worker.serve import main; main()"
)
_PIPE_BYTES = 2**20
_POLL_SECONDS = 0.02
# Finding the children reads every process of the machine.
_LISTING_SECONDS = 0.2
_ENDED = object()


class WorkerProcess:
    """A fresh interpreter, never a fork: CUDA, macOS and Windows need that."""

    def __init__(self, search_path: Sequence[str]) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-u", "-c", _START, json.dumps(list(search_path))],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
            pipesize=_PIPE_BYTES,
        )
        self._usage = psutil.Process(self._process.pid)
        self._replies: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._listed: list[psutil.Process] = []
        self._listed_at = 0.0
        self._output = b""
        self._reader = threading.Thread(target=self._read_replies, args=(self._process.stdout,), daemon=True)
        self._logger = threading.Thread(target=self._read_output, args=(self._process.stderr,), daemon=True)
        self._reader.start()
        self._logger.start()

    def call(self, task: Callable[..., Any], arguments: tuple[Any, ...], limits: Limits) -> Any:
        """Run `task(subject, *arguments)` in the worker. After a lost worker's `Fault`, call `stop`."""
        assert self._process.stdin
        self._output = b""
        baseline = _private_bytes(self._usage)
        deadline = time.monotonic() + limits.seconds
        with suppress(OSError):
            send(self._process.stdin, (task, arguments, limits))
        while True:
            try:
                reply = self._replies.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                if fault := self._watch(limits, baseline, deadline):
                    return fault
            else:
                return self._death() if reply is _ENDED else reply

    def stop(self) -> None:
        """End the worker and all that it started."""
        assert self._process.stdin
        for child in self._children():
            with suppress(psutil.Error):
                child.kill()
        if sys.platform != "win32":
            with suppress(OSError):
                os.killpg(self._process.pid, signal.SIGKILL)
        self._process.kill()
        self._process.wait()
        with suppress(OSError):
            self._process.stdin.close()

    def _watch(self, limits: Limits, baseline: int, deadline: float) -> Fault | None:
        if self._process.poll() is not None:
            return self._death()
        if time.monotonic() > self._listed_at + _LISTING_SECONDS:
            self._listed, self._listed_at = self._children(), time.monotonic()
        used = sum(map(_private_bytes, [self._usage, *self._listed])) - baseline
        if used > limits.memory:
            return Fault(Outcome.MEMORY, f"stopped on passing the limit of {limits.memory >> 20:,} MiB")
        if time.monotonic() > deadline:
            return Fault(Outcome.TIMEOUT, f"no answer within {limits.seconds:g} s", last_lines(self._output))
        return None

    def _death(self) -> Fault:
        try:
            code = self._process.wait(2)
        except subprocess.TimeoutExpired:
            return Fault(
                Outcome.CRASH, "the worker's pipe was closed or written to", last_lines(self._output)
            )
        self._logger.join(0.5)
        return death_of("the process", code, self._output)

    def _children(self) -> list[psutil.Process]:
        try:
            return self._usage.children(recursive=True)
        except psutil.Error:
            return []

    def _read_replies(self, stream: IO[bytes]) -> None:
        # A worker that dies in mid-reply, or whose memory is damaged, can make pickle raise anything.
        with stream, suppress(Exception):
            while stream.readline() not in (GREETING, b""):
                pass
            while True:
                self._replies.put(receive(stream))
        self._replies.put(_ENDED)

    def _read_output(self, stream: IO[bytes]) -> None:
        with stream:
            while chunk := os.read(stream.fileno(), 65536):
                self._output = (self._output + chunk)[-OUTPUT_BYTES:]


def _private_bytes(process: psutil.Process) -> int:
    """Resident memory, without the pages of mapped files where the system tells them apart."""
    try:
        usage = process.memory_info()
    except psutil.Error:
        return 0
    return int(usage.rss - getattr(usage, "shared", 0))
