"""The most memory that one call takes, beyond what was in use before it."""

import ctypes
import gc
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil

_RESET_PEAK = "5"


def host_peak(call: Callable[[], object]) -> int:
    """Resident bytes, mapped pages included. Only Linux sees what is freed before the call returns."""
    gc.collect()
    is_tracked = _reset_peak()
    process = psutil.Process()
    before = process.memory_info().rss
    result = call()
    after = max(process.memory_info().rss, _peak() if is_tracked else 0)
    del result
    return int(max(after - before, 0))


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


def _reset_peak() -> bool:
    if sys.platform != "linux":
        return False
    # Memory that glibc kept from an earlier call would be used again unseen.
    with suppress(AttributeError):
        ctypes.CDLL(None).malloc_trim(0)
    try:
        Path("/proc/self/clear_refs").write_text(_RESET_PEAK)
    except OSError:
        return False
    return True


def _peak() -> int:
    found = re.search(rb"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_bytes())
    return 1024 * int(found[1]) if found else 0
