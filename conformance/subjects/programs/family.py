"""A server with its descendants. The command is often a shell or a launcher, so limits apply to all."""

import re
import sys
from contextlib import suppress
from pathlib import Path

import psutil

if sys.platform == "linux":
    import resource

_PEAK = re.compile(rb"VmHWM:\s*(\d+) kB")


class Family:
    def __init__(self, pid: int) -> None:
        self._root = psutil.Process(pid)
        self.members = [self._root]
        self._allowance: int | None = None
        self._peaks: dict[psutil.Process, int] = {}

    def refresh(self) -> None:
        """This reads every process of the machine, which is too slow for each call."""
        with suppress(psutil.Error):
            self.members = [self._root, *self._root.children(recursive=True)]

    def is_running(self) -> bool:
        """Whether a member is at work this instant, or waits for a processor or the disk."""
        # Other systems call a process running even while it sleeps.
        for member in self.members if sys.platform == "linux" else ():
            with suppress(psutil.Error):
                if member.status() in (psutil.STATUS_RUNNING, psutil.STATUS_DISK_SLEEP):
                    return True
        return False

    def processor_seconds(self) -> float:
        self.refresh()
        seconds = 0.0
        for member in self.members:
            with suppress(psutil.Error):
                seconds += sum(member.cpu_times()[:4])
        return seconds

    def peak_growth(self) -> int:
        """How far the members' peaks of resident memory have risen since this was last asked."""
        before, self._peaks = self._peaks, {member: peak_of(member) for member in self.members}
        return sum(max(peak - before.get(member, peak), 0) for member, peak in self._peaks.items())

    def cap(self, allowance: int | None, usual: tuple[int, int]) -> None:
        """Let each member allocate only so many more bytes, as the worker does. None gives `usual` back."""
        if sys.platform != "linux" or allowance is self._allowance is None:
            return
        if allowance != self._allowance:
            # A child that was started under the cap has inherited it.
            self.refresh()
        self._allowance = allowance
        for member in self.members:
            with suppress(psutil.Error):
                soft, hard = usual
                if allowance is not None:
                    limit = member.memory_info().data + allowance
                    soft = limit if soft == resource.RLIM_INFINITY else min(limit, soft)
                member.rlimit(resource.RLIMIT_DATA, (soft, hard))


def peak_of(process: psutil.Process) -> int:
    """The most resident bytes so far. Only Linux tells."""
    try:
        found = _PEAK.search(Path(f"/proc/{process.pid}/status").read_bytes())
    except OSError:
        return 0
    return 1024 * int(found[1]) if found else 0
