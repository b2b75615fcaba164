"""Signs that something else was using the machine. `compare` counts them as noise."""

import time
from pathlib import Path

_STEPS = 20_000


def seconds_queued() -> float:
    """How long this thread has waited for a processor so far. Only Linux tells."""
    try:
        return int(Path("/proc/thread-self/schedstat").read_bytes().split()[1]) / 1e9
    except (OSError, IndexError, ValueError):
        return 0


def probe_seconds() -> float:
    """The processor time of fixed arithmetic, which grows with a lower clock or a busy sibling core."""
    start = time.thread_time()
    sum([step * step % 7 for step in range(_STEPS)])
    return time.thread_time() - start
