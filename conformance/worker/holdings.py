"""What the worker and its children hold between calls, once all that is free has been handed back."""

import ctypes
import gc
import re
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from tensorproof.conformance.subjects.subject import Subject

# The pages of mapped files belong to the system's cache. Python's anonymous maps are shared memory.
_OWN_PAGES = re.compile(r"^(?:RssAnon|RssShmem|VmSwap):\s*(\d+) kB", re.MULTILINE)


@dataclass(frozen=True)
class Holdings:
    bytes: int
    descriptors: int
    # Of the files that the suite made. Only Linux tells.
    mappings: int


def holdings(subject: Subject, scratch: Path) -> Holdings:
    """A task. `scratch` is the folder of the suite's files."""
    gc.collect()
    _trim_heap()
    worker = psutil.Process()
    each = [_of_process(worker, scratch)]
    for child in worker.children(recursive=True):
        # It may have ended meanwhile.
        with suppress(psutil.Error, OSError):
            each.append(_of_process(child, scratch))
    return Holdings(
        bytes=sum(held.bytes for held in each),
        descriptors=sum(held.descriptors for held in each),
        mappings=sum(held.mappings for held in each),
    )


def _trim_heap() -> None:
    """glibc keeps what earlier cases freed, and a leak would fill that without a trace."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


def _of_process(process: psutil.Process, scratch: Path) -> Holdings:
    if sys.platform == "win32":
        return Holdings(process.memory_info().rss, process.num_handles(), mappings=0)
    descriptors = process.num_fds()
    if sys.platform != "linux":
        return Holdings(process.memory_info().rss, descriptors, mappings=0)
    status, maps = (
        Path(f"/proc/{process.pid}", name).read_text(errors="replace") for name in ("status", "maps")
    )
    # Some sandboxes do not tell the kinds of page apart.
    size = (
        1024 * sum(map(int, _OWN_PAGES.findall(status))) if "RssAnon" in status else process.memory_info().rss
    )
    return Holdings(size, descriptors, mappings=maps.count(f"/{scratch.name}/"))
