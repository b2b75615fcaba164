"""Memory-mapped files, and the result that both readers share."""

import errno
import mmap
import os
import stat
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from tensorproof.reference.tensors import Checkpoint, Tensor

StrPath = str | os.PathLike[str]
PAGE = 4096


@dataclass(frozen=True, kw_only=True)
class Reading:
    """A file's contents. `metadata` may make each value only when it is asked for.

    `offsets` says where in the file each tensor's data starts. `disputed` has the `either` rules that
    the file touches, each with its first byte offset. Only GGUF has a version and an alignment.
    """

    tensors: dict[str, Tensor]
    offsets: dict[str, int]
    metadata: Mapping[str, Any]
    disputed: dict[str, int]
    data_start: int
    byteorder: str = "little"
    version: int | None = None
    alignment: int | None = None

    @cached_property
    def checkpoint(self) -> Checkpoint:
        return Checkpoint(self.tensors, dict(self.metadata))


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
