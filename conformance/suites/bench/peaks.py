"""The most memory that one call takes, beyond what was in use before it."""

import ctypes
import gc
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from tensorproof.conformance.subjects.programs.family import peak_of

_RESET_PEAK = "5"


def host_peak(call: Callable[[], object], processes: Sequence[psutil.Process]) -> int:
    """Resident bytes, mapped pages included. Only Linux sees what is freed before the call returns."""
    gc.collect()
    if sys.platform == "linux":
        # Memory that glibc kept from an earlier call would be used again unseen.
        with suppress(AttributeError):
            ctypes.CDLL(None).malloc_trim(0)
    tracked = list(filter(_reset_peak, processes))
    before = sum(map(_resident, processes))
    result = call()
    after = sum(max(_resident(process), peak_of(process) * (process in tracked)) for process in processes)
    del result
    return max(after - before, 0)


def device_peak(call: Callable[[], object], library: str) -> int:
    """What the array library's allocator hands out. Its cache must be empty."""
    if library == "torch":
        cuda = sys.modules["torch"].cuda
        cuda.reset_peak_memory_stats()
        before = cuda.memory_allocated()
        call()
        return int(cuda.max_memory_allocated() - before)
    # CuPy's pool keeps whatever it has once handed out.
    pool = sys.modules["cupy"].get_default_memory_pool()
    before = pool.total_bytes()
    call()
    return int(max(pool.total_bytes() - before, 0))


def _reset_peak(process: psutil.Process) -> bool:
    if sys.platform != "linux":
        return False
    try:
        Path(f"/proc/{process.pid}/clear_refs").write_text(_RESET_PEAK)
    except OSError:
        return False
    return True


def _resident(process: psutil.Process) -> int:
    """A server's child may have ended."""
    try:
        return int(process.memory_info().rss)
    except psutil.NoSuchProcess:
        return 0
