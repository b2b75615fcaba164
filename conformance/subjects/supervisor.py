"""A child process that holds or is the subject: it cannot outlive its parent, and its last words are kept."""

import ctypes
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

import psutil

# How much of the end of a log is kept.
KEPT_BYTES = 16384
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36
# The children that are meant to outlive a call, each with its process group where there are such.
RESIDENTS: dict[int, int | None] = {}


class Supervised:
    """Takes the arguments of `Popen`. The log is standard error, and standard output unless that is given.

    With `echoes`, the log also goes to our own standard error.
    """

    def __init__(self, words: Sequence[str], echoes: bool = False, **settings: Any) -> None:
        self.output = b""
        self._echoes = echoes
        self._drained = threading.Event()
        self._ended = threading.Event()
        started: Future[subprocess.Popen[bytes]] = Future()
        threading.Thread(target=self._keep, args=(words, settings, started), daemon=True).start()
        self.process = started.result()

    def last_output(self, seconds: float) -> bytes:
        """Wait so long for the end of the log, which a child of the process may still hold open."""
        self._drained.wait(seconds)
        return self.output

    def end(self) -> int:
        """Kill the process if it still runs, and return its exit code."""
        self.process.kill()
        code = self.process.wait()
        self._ended.set()
        return code

    def _keep(
        self, words: Sequence[str], settings: dict[str, Any], started: "Future[subprocess.Popen[bytes]]"
    ) -> None:
        """To `die_with_parent` the parent is a thread, so the one that starts the process must stay."""
        has_own_output = "stdout" in settings
        settings["stderr"] = subprocess.PIPE if has_own_output else subprocess.STDOUT
        settings.setdefault("stdout", subprocess.PIPE)
        try:
            process = subprocess.Popen(words, **settings)
        except Exception as error:
            started.set_exception(error)
            return
        started.set_result(process)
        stream = process.stderr if has_own_output else process.stdout
        assert stream
        with stream, suppress(OSError):
            while chunk := os.read(stream.fileno(), 65536):
                self.output = (self.output + chunk)[-KEPT_BYTES:]
                if self._echoes:
                    os.write(2, chunk)
        self._drained.set()
        self._ended.wait()


def die_with_parent() -> None:
    """Called in the child, so that one that hangs does not outlive a parent that was killed."""
    if sys.platform == "linux":
        _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def adopt_orphans() -> None:
    """Whatever a child leaves behind becomes our own child, even from another session."""
    if sys.platform == "linux":
        _prctl(_PR_SET_CHILD_SUBREAPER, 1)


def kill_all(processes: Iterable[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.Error):
            process.kill()


def _prctl(option: int, value: int) -> None:
    ctypes.CDLL(None).prctl(option, value, 0, 0, 0)
