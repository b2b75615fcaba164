"""Calling a loader hook under the right limits."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tensorproof.conformance.worker import loading
from tensorproof.conformance.worker.handle import Worker
from tensorproof.conformance.worker.protocol import Limits
from tensorproof.conformance.worker.snapshot import Snapshot
from tensorproof.generators.cases import FileCase, Format
from tensorproof.generators.catalogue import CATALOGUE

MIB = 2**20
# A first call may import libraries and start threads, and a valid file may start a compiler.
# The other files are tiny, and claim 1 GiB or more.
FIRST_CALL_MEMORY = 3072 * MIB
VALID_FILE_MEMORY = 1024 * MIB
ODD_FILE_MEMORY = 512 * MIB
# Above that, so that steady growth is seen as such before the cap turns it into some other error.
CAP = 1536 * MIB


@dataclass(frozen=True)
class Attempt:
    """What came back, and the index of an input file that is no longer as it was written."""

    reply: Any
    changed: int | None


class Loader:
    """One format's hook, and what has been learned about it."""

    def __init__(self, worker: Worker, container: Format, seconds: float) -> None:
        self.worker = worker
        self.format = container
        self.declares = worker.profile.hooks[container.hook]
        self.seconds = seconds
        self.gave_metadata = False
        self.gave_tensors = False
        # None until the basic file has been tried under the cap.
        self.can_cap: bool | None = None
        self._basic_loads = False
        basic = CATALOGUE[container.basic]
        assert isinstance(basic, FileCase)
        self._basic = next(basic.samples()).data

    def load(self, files: list[bytes], valid: bool) -> Attempt:
        """Load one file, or two in turn."""
        task = loading.load if len(files) == 1 else loading.load_two
        if files == [self._basic] and self.format.hook not in self.worker.warm:
            return self._first_call()
        self.warm_up()
        # The cap counts thread stacks, and a valid file may start a pool of hundreds.
        cap = CAP if self.can_cap and not valid else None
        return self._call(
            task, files, Limits(self.seconds, VALID_FILE_MEMORY if valid else ODD_FILE_MEMORY, cap)
        )

    def load_replaced(self, old: bytes, new: bytes) -> Attempt:
        """Load a file, drop the result, put another file under the same path, and load that."""
        self.warm_up()
        with self.worker.file(old, self.format.name) as path:
            limits = Limits(self.seconds, VALID_FILE_MEMORY)
            reply: object = self.worker.call(limits, loading.load_and_drop, self.format.hook, path)
            if reply is None:
                path.unlink(missing_ok=True)
                path.write_bytes(new)
                reply = self.worker.call(limits, loading.load, self.format.hook, path)
        return Attempt(reply, changed=None)

    def recover(self) -> None:
        """Replace a worker in which the basic file no longer loads."""
        if self.format.hook in self.worker.warm and not isinstance(self._first_call().reply, Snapshot):
            self._basic_loads = True
            self.worker.discard()

    def warm_up(self) -> None:
        """Keep a fresh worker's one-off costs out of the limits of whichever case comes next."""
        if self._basic_loads and self.format.hook not in self.worker.warm:
            self._first_call()
        if self._basic_loads and self.can_cap is None:
            # A subject that starts a JVM or a sanitized program fails under the cap on any file.
            limits = Limits(self.seconds, ODD_FILE_MEMORY, CAP)
            self.can_cap = isinstance(self._call(loading.load, [self._basic], limits).reply, Snapshot)
            self.warm_up()

    def _first_call(self) -> Attempt:
        attempt = self._call(loading.load, [self._basic], Limits(2 * self.seconds, FIRST_CALL_MEMORY))
        self._basic_loads = isinstance(attempt.reply, Snapshot)
        if self._basic_loads:
            self.worker.warm.add(self.format.hook)
        return attempt

    def _call(self, task: Callable[..., Any], files: list[bytes], limits: Limits) -> Attempt:
        with ExitStack() as stack:
            paths = [stack.enter_context(self.worker.file(data, self.format.name)) for data in files]
            reply = self.worker.call(limits, task, self.format.hook, *paths)
            changed = (index for index, path in enumerate(paths) if not _holds(path, files[index]))
            attempt = Attempt(reply, next(changed, None))
        if isinstance(reply, Snapshot):
            self.gave_tensors = True
            self.gave_metadata |= reply.metadata is not None
        return attempt


def _holds(path: Path, data: bytes) -> bool:
    try:
        return path.stat().st_size == len(data) and path.read_bytes() == data
    except OSError:
        return False
