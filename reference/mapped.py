"""Memory-mapped files, and the result that both readers share."""

import errno
import mmap
import os
import stat
from dataclasses import dataclass

from tensorproof.reference.tensors import Checkpoint

StrPath = str | os.PathLike[str]
PAGE = 4096


@dataclass(frozen=True)
class Reading:
    """A file's contents, and the `either` rules that it touches, each with its first byte offset."""

    checkpoint: Checkpoint
    disputed: dict[str, int]


def map_file(path: StrPath) -> memoryview:
    """A read-only view of the whole file. The mapping lives as long as any slice of it."""
    status = os.stat(path)
    if stat.S_ISDIR(status.st_mode):
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), os.fspath(path))
    if not stat.S_ISREG(status.st_mode):
        raise OSError(errno.EINVAL, "Not a regular file", os.fspath(path))
    if status.st_size == 0:
        return memoryview(b"")
    with open(path, "rb") as file:
        return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
