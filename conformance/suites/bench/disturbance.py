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
    # Right after the subject, the first try costs a third more, which would mask a busy sibling.
    _arithmetic()
    start = time.thread_time()
    _arithmetic()
    return time.thread_time() - start


def _arithmetic() -> None:
    sum([step * step % 7 for step in range(_STEPS)])
