"""Memory that the suite shares with its worker, for arrays that a pipe would be slow to carry."""

import mmap
from functools import lru_cache
from pathlib import Path

import numpy as np

from tensorproof.reference.dtypes.blocks.terms import Array

# A tray grows by whole multiples of this, so that it seldom does.
_GROWTH = 2**20


class Tray:
    """The suite's side: a mapped file, made at the first use. The worker finds it by `path` and size."""

    def __init__(self, path: Path) -> None:
        self.path = str(path)
        self.memory: Array = np.empty(0, np.uint8)

    def reserve(self, size: int) -> None:
        """Make `memory` at least so large. Raises `OSError` if the disk has no room."""
        if size <= len(self.memory):
            return
        size += -size % _GROWTH
        with open(self.path, "ab", buffering=0) as file:
            before = file.tell()
            try:
                # Holes will not do: on a full disk, a store to one ends the process.
                while file.tell() < size:
                    file.write(bytes(_GROWTH))
            except OSError:
                file.truncate(before)
                raise
        self.memory = _mapped(self.path, size)

    def release(self) -> None:
        """Windows removes no file that is mapped."""
        self.memory = np.empty(0, np.uint8)


def _mapped(path: str, size: int) -> Array:
    with open(path, "r+b") as file:
        return np.frombuffer(mmap.mmap(file.fileno(), size), np.uint8)


# The worker's side. The suite fills one tray while the worker reads the other.
memory_of = lru_cache(maxsize=2)(_mapped)
