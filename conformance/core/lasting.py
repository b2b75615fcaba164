"""Sparing the garbage collector what a process builds as it starts: modules, the catalogue, the items."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

# Allocations between two collections. At Python's 700, a start-up collects hundreds of times, for nothing.
_RARELY = 200_000


@contextmanager
def lasting() -> Iterator[None]:
    """Collect rarely inside, and never again walk what exists at the end. Only for a run's own processes."""
    usual, *older = gc.get_threshold()
    gc.set_threshold(_RARELY, *older)
    try:
        yield
    finally:
        gc.freeze()
        # A subject may have chosen thresholds of its own.
        if gc.get_threshold() == (_RARELY, *older):
            gc.set_threshold(usual, *older)
