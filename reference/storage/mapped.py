"""Memory-mapped files, and the result that both readers share."""

import ctypes
import errno
import mmap
import os
import stat
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any

import numpy as np

from tensorproof.reference.tensors import Checkpoint, Tensor

StrPath = str | os.PathLike[str]
PAGE = 4096
# The mmap module lacks this flag. Linux, macOS and the BSDs agree on its value.
_MAP_FIXED = 0x10


@dataclass(frozen=True, kw_only=True)
class ForeignTensor:
    """A GGUF tensor of a type that ggml does not have, such as a fork's. Its size is unknown.

    `offset` counts from the start of the data, and `type_field` is where the file has the type's number.
    """

    name: str
    type_number: int
    shape: tuple[int, ...]
    offset: int
    type_field: int


@dataclass(frozen=True, kw_only=True)
class Reading:
    """A file's contents. `metadata` may make each value only when it is asked for.

    `offsets` says where in the file each tensor's data starts. `disputed` has the `either` rules that
    the file touches, each with its first byte offset. Only GGUF has a version and an alignment.
    Only a tolerant reader gets past `foreign` tensors, which are not among `tensors`.
    """

    tensors: dict[str, Tensor]
    offsets: dict[str, int]
    metadata: Mapping[str, Any]
    disputed: dict[str, int]
    data_start: int
    byteorder: str = "little"
    version: int | None = None
    alignment: int | None = None
    foreign: list[ForeignTensor] = field(default_factory=list)

    @cached_property
    def checkpoint(self) -> Checkpoint:
        return Checkpoint(self.tensors, dict(self.metadata))


def map_file(path: StrPath) -> memoryview:
    """A read-only view of the whole file. The mapping lives as long as any slice of it.

    No descriptor stays open, since a model may have more shards than a process may have open files.
    """
    status = os.stat(path)
    if stat.S_ISDIR(status.st_mode):
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), os.fspath(path))
    if not stat.S_ISREG(status.st_mode):
        raise OSError(errno.EINVAL, "Not a regular file", os.fspath(path))
    if status.st_size == 0:
        return memoryview(b"")
    with open(path, "rb") as file:
        try:
            return memoryview(_map(file.fileno(), status.st_size))
        except OSError as error:
            raise OSError(error.errno, error.strerror, os.fspath(path)) from None


def _map(descriptor: int, size: int) -> mmap.mmap:
    if sys.platform == "win32":
        # This keeps a handle, of which a process may have millions.
        return mmap.mmap(descriptor, size, access=mmap.ACCESS_READ)
    if sys.version_info >= (3, 13):
        return mmap.mmap(descriptor, size, access=mmap.ACCESS_READ, trackfd=False)
    # An older mmap would keep a duplicate of the descriptor. So it only reserves the addresses, and
    # frees them in the end, and the C library puts the file there.
    pages = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE, prot=mmap.PROT_READ)
    address = np.frombuffer(pages, np.uint8).ctypes.data
    if _c_mmap()(address, size, mmap.PROT_READ, mmap.MAP_SHARED | _MAP_FIXED, descriptor, 0) != address:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return pages


@cache
def _c_mmap() -> Callable[..., int]:
    function = ctypes.CDLL(None, use_errno=True).mmap
    function.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long]
    function.restype = ctypes.c_void_p
    return function
