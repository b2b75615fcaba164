"""Calls whose memory creeps towards the limit, as when a reader makes an object for each claimed item.

Only the limit itself proves such a call wrong, and that takes seconds. The wait can be put to use.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from enum import Enum, auto

from tensorproof.conformance.core.replies import Limits
from tensorproof.conformance.worker.growth import Growth

# A call is looked at when it has taken one of so many parts of its memory: 64 MiB, for a tiny file.
_PARTS = 8
# It is a crawl if all would take longer than this. Anything faster is over before a worker has started.
_LEAST_SECONDS = 2


class Course(Enum):
    """What becomes of a crawl."""

    ALONE = auto()
    # Another worker now takes some of the machine, so the call gets twice its time.
    IN_COMPANY = auto()
    # It ends as a memory fault at once.
    ENDED = auto()


@dataclass
class Lookout:
    # Only calls with this limit of memory are looked at.
    memory: int
    # Called for one that is on course to pass that limit before its time is up.
    on_crawl: Callable[[], Course]
    # Another thread sets this to break off the present call and all later ones with `CalledOff`.
    is_called_off: bool = False


class CalledOff(BaseException):
    """No checker takes this for something that the subject did."""


_LOOKOUT: ContextVar[Lookout | None] = ContextVar("lookout", default=None)


@contextmanager
def watching(lookout: Lookout) -> Iterator[None]:
    """For the calls that this thread makes meanwhile."""
    token = _LOOKOUT.set(lookout)
    try:
        yield
    finally:
        _LOOKOUT.reset(token)


def end_if_called_off() -> None:
    if (lookout := _LOOKOUT.get()) and lookout.is_called_off:
        raise CalledOff


def course_of(growth: Growth, limits: Limits, deadline: float) -> Course | None:
    """What becomes of a call that is still running, or None while there is nothing to decide."""
    lookout = _LOOKOUT.get()
    if not lookout or lookout.memory != limits.memory or not growth.exceeds(limits.memory // _PARTS):
        return None
    elapsed = limits.seconds - (deadline - time.monotonic())
    return lookout.on_crawl() if _LEAST_SECONDS < elapsed * _PARTS < limits.seconds else Course.ALONE
