"""How much memory a worker and its children have taken since a call began, seen from outside."""

import re
import time
from contextlib import suppress
from pathlib import Path

import psutil

# Finding the children reads every process of the machine.
_LISTING_SECONDS = 0.2
# The system gives the age of a process in ticks of 10 ms.
_AGE_ERROR = 0.02
_PROPORTIONAL = re.compile(r"^Pss_Anon:\s*(\d+) kB", re.MULTILINE)


class Growth:
    def __init__(self, pid: int) -> None:
        self._worker = psutil.Process(pid)
        # Add this to a process's `create_time` for a time of the monotonic clock.
        self._offset = time.monotonic() - self._worker.create_time()
        self._listed: list[psutil.Process] = []
        self._listed_at = 0.0
        self.begin()

    def begin(self) -> None:
        self._began = time.monotonic()
        self._baseline = _private_bytes(self._worker)
        self._child_baselines: dict[psutil.Process, int] = {}

    def exceeds(self, limit: int) -> bool:
        if time.monotonic() > self._listed_at + _LISTING_SECONDS:
            self._listed, self._listed_at = self.children(), time.monotonic()
        own = _private_bytes(self._worker) - self._baseline
        new = [child for child in self._listed if not self._is_older(child)]
        older = sum(self._growth_of(child) for child in self._listed if child not in new)
        if own + older > limit:
            return True
        # Forks share most of their pages. Telling how many is slow, so it comes last.
        if own + older + sum(map(_private_bytes, new)) <= limit:
            return False
        return older + sum(map(_proportional_bytes, [self._worker, *new])) - self._baseline > limit

    def children(self) -> list[psutil.Process]:
        if _is_childless(self._worker.pid):
            return []
        try:
            return self._worker.children(recursive=True)
        except psutil.Error:
            return []

    def _is_older(self, child: psutil.Process) -> bool:
        """Whether it was there before the call, as a helper or a pool of compilers is."""
        with suppress(psutil.Error):
            return child.create_time() + self._offset < self._began - _AGE_ERROR
        return True

    def _growth_of(self, child: psutil.Process) -> int:
        """Its baseline is taken at the first look, so that quick calls cost nothing."""
        size = _private_bytes(child)
        return max(size - self._child_baselines.setdefault(child, size), 0)


def _is_childless(pid: int) -> bool:
    """True only if Linux says so of each thread, which spares reading every process of the machine."""
    try:
        return not any((thread / "children").read_bytes() for thread in Path(f"/proc/{pid}/task").iterdir())
    except OSError:
        return False


def _private_bytes(process: psutil.Process) -> int:
    """Resident memory, without the pages of mapped files where the system tells them apart."""
    try:
        usage = process.memory_info()
    except psutil.Error:
        return 0
    return int(usage.rss - getattr(usage, "shared", 0))


def _proportional_bytes(process: psutil.Process) -> int:
    """The same, with each page divided among the processes that share it. Only Linux tells."""
    with suppress(OSError):
        if found := _PROPORTIONAL.search(Path(f"/proc/{process.pid}/smaps_rollup").read_text()):
            return int(found[1]) * 1024
    return _private_bytes(process)
