"""The worker's own view of its memory. Where the system lacks a facility, the suite's watch remains."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

if sys.platform != "win32":
    import resource


def forbid_core_dumps() -> None:
    if sys.platform != "win32":
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def peak_resident() -> int:
    if sys.platform == "win32":
        return 0
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


@contextmanager
def cap(allowance: int | None) -> Iterator[None]:
    """Let the process allocate only so many more bytes.

    RLIMIT_DATA leaves out mapped files and reserved address space, which sound libraries use freely.
    """
    if allowance is None or sys.platform != "linux":
        yield
        return
    with open("/proc/self/statm", "rb") as status:
        limit = int(status.read().split()[5]) * resource.getpagesize() + allowance
    soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
    resource.setrlimit(
        resource.RLIMIT_DATA, (limit if soft == resource.RLIM_INFINITY else min(limit, soft), hard)
    )
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, (soft, hard))
