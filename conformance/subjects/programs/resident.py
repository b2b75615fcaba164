"""One process of a server, and its three pipes.

No thread reads them. So when an answer has been read, all that was logged before it has been read too.
"""

import os
import select
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import IO

from tensorproof.conformance.subjects.programs.answers import Transcript
from tensorproof.conformance.subjects.programs.family import Family
from tensorproof.conformance.subjects.supervisor import RESIDENTS, adopt_orphans, die_with_parent, kill_all

if sys.platform == "win32":
    import _winapi
    import msvcrt
else:
    import fcntl
    import resource
    import termios

# More than a pipe holds, so that one read empties it.
_READ_BYTES = 2**18
# Its input ends when the worker dies, however that happens. Then it kills the process group that it leads.
_GUARD = ["/bin/sh", "-c", "read _; kill -s KILL 0"]


class Resident:
    """Raises `OSError` if the program cannot be started. `data_limit` is its RLIMIT_DATA between calls."""

    def __init__(self, words: Sequence[str], folder: Path, data_limit: tuple[int, int]) -> None:
        adopt_orphans()
        self._guard = None
        if sys.platform != "win32":
            self._guard = subprocess.Popen(_GUARD, stdin=subprocess.PIPE, process_group=0)
        group = self._guard.pid if self._guard else None
        try:
            self.process = subprocess.Popen(
                words,
                cwd=folder,
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                process_group=group,
                preexec_fn=partial(_in_child, data_limit) if sys.platform == "linux" else None,
            )
        except OSError:
            self._end_group()
            raise
        assert self.process.stdin
        assert self.process.stdout
        assert self.process.stderr
        self._input, self._output = self.process.stdin, self.process.stdout
        self._open = [self.process.stderr, self._output]
        RESIDENTS[self.process.pid] = group
        self.transcript = Transcript()
        self.family = Family(self.process.pid)
        # The code of its last answer.
        self.last_code: int | None = None

    @property
    def has_closed_output(self) -> bool:
        return self._output not in self._open

    def send(self, line: bytes) -> bool:
        """False if nothing has the other end any more."""
        try:
            self._input.write(line)
        except OSError:
            return False
        return True

    def unread_bytes(self) -> int | None:
        """Of those that were sent. Only Linux tells."""
        if sys.platform != "linux":
            return None
        return int.from_bytes(fcntl.ioctl(self._input, termios.FIONREAD, bytes(4)), sys.byteorder)

    def listen(self, seconds: float) -> None:
        """Wait at most so long for something to be printed, and add it to the transcript."""
        if not (ready := _readable(self._open, seconds)):
            return
        if self._output in ready:
            self._read(self._output)
        for log in _readable([stream for stream in self._open if stream is not self._output], 0):
            self._read(log)

    def linger(self, seconds: float) -> None:
        """Listen for all of this time, unless the process ends."""
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0 and self.process.poll() is None:
            self.listen(min(left, 0.005))
        self.listen(0)

    def end_input(self) -> None:
        self._input.close()

    def stop(self) -> None:
        """Kill it, and all that it started."""
        if self.process.poll() is None:
            self.family.refresh()
        kill_all(self.family.members)
        self._end_group()
        self.process.wait()
        del RESIDENTS[self.process.pid]
        for stream in (self._input, *self._open):
            stream.close()

    def _read(self, stream: IO[bytes]) -> None:
        if not (chunk := stream.read(_READ_BYTES)):
            self._open.remove(stream)
            stream.close()
            return
        (self.transcript.add_output if stream is self._output else self.transcript.add_log)(chunk)
        is_only_an_answer = stream is self._output and self.transcript.answers and not self.transcript.log
        if not is_only_an_answer:
            # The suite shows this if no answer ever comes.
            os.write(2, chunk)

    def _end_group(self) -> None:
        if self._guard:
            with suppress(OSError):
                os.killpg(self._guard.pid, signal.SIGKILL)
            self._guard.communicate()


def usual_data_limit() -> tuple[int, int]:
    return (-1, -1) if sys.platform == "win32" else resource.getrlimit(resource.RLIMIT_DATA)


def _in_child(data_limit: tuple[int, int]) -> None:
    """The call during which a server is started may have a cap, which is not for its runtime."""
    die_with_parent()
    resource.setrlimit(resource.RLIMIT_DATA, data_limit)


def _readable(streams: list[IO[bytes]], seconds: float) -> list[IO[bytes]]:
    if sys.platform != "win32":
        return select.select(streams, [], [], seconds)[0]
    # There, `select` takes only sockets.
    deadline = time.monotonic() + seconds
    while not (ready := list(filter(_has_news, streams))) and time.monotonic() < deadline:
        time.sleep(0.0005)
    return ready


def _has_news(stream: IO[bytes]) -> bool:
    """Whether a pipe of Windows holds bytes, or has ended."""
    if sys.platform == "win32":
        with suppress(OSError):
            return _winapi.PeekNamedPipe(msvcrt.get_osfhandle(stream.fileno()))[0] > 0
    return True
