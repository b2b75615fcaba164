"""A stand-in for the part of CuPy that tensorproof uses. It runs kernels on the host.

With this folder's parent on the path, `pytest --impl=cupy` needs no GPU, and labels its results `emulated`.
"""

import os
from types import SimpleNamespace

import numpy as np

from . import host, streams
from .arrays import MemoryPointer, asarray, ascontiguousarray, empty, may_share_memory, ndarray

__all__ = [
    "RawKernel",
    "asarray",
    "ascontiguousarray",
    "cuda",
    "empty",
    "get_default_memory_pool",
    "may_share_memory",
    "ndarray",
]

IS_STAND_IN = True
_MEMORY = int(os.environ.get("EMULATION_GIB", "1")) * 2**30
_GRID_LIMITS = (2**31 - 1, 65535, 65535)

cuda = SimpleNamespace(
    Event=streams.Event,
    Stream=streams.Stream,
    get_current_stream=streams.get_current_stream,
    get_elapsed_time=streams.get_elapsed_time,
    runtime=SimpleNamespace(
        deviceSynchronize=streams.deviceSynchronize,
        getDevice=lambda: 0,
        getDeviceProperties=lambda device: {
            "name": b"host emulation",
            "totalGlobalMem": _MEMORY,
            "l2CacheSize": 2**20,
        },
        memGetInfo=lambda: (_MEMORY, _MEMORY),
    ),
)


def get_default_memory_pool():
    return SimpleNamespace(free_all_blocks=lambda: None, total_bytes=lambda: 0)


class RawKernel:
    def __init__(self, code, name, options=()):
        self.code, self.name = code, name

    def __call__(self, grid, block, args):
        if any(size > limit for size, limit in zip(grid, _GRID_LIMITS, strict=False)):
            raise RuntimeError("CUDA_ERROR_INVALID_VALUE: invalid argument")
        library = host.compiled(self.code)

        def run():
            if host.launch(library, self.name, grid, block, map(_by_value, args)) & host.TRAPPED:
                streams.fault("cudaErrorIllegalAddress: an illegal memory access was encountered")

        streams.get_current_stream()._submit(run, waits="clock64" in self.code)


def _by_value(argument):
    pointer = argument.data if isinstance(argument, ndarray) else argument
    return np.uintp(pointer.ptr) if isinstance(pointer, MemoryPointer) else argument
