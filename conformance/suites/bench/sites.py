"""Where a benchmark's arrays live, and so how it is timed and what it is measured against."""

import pkgutil
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import psutil

from tensorproof.conformance.arrays.buffers import DIRT, hand_over
from tensorproof.conformance.arrays.device import Runtime, open_runtime
from tensorproof.conformance.arrays.snapshot import view_tensor
from tensorproof.conformance.core.results import Finding
from tensorproof.conformance.suites.bench.peaks import device_peak, host_peak
from tensorproof.conformance.suites.bench.workload import Call
from tensorproof.reference.declares import Declares
from tensorproof.reference.dtypes.blocks.terms import Array
from tensorproof.reference.dtypes.table import DTYPES


class NoRoom(Exception):
    """The card or the disk cannot hold a benchmark's input."""


class Host:
    """Work that is timed by a clock, until its result is whole."""

    least_round_seconds = 0.0
    most_iterations = 1000
    # The work is done by the thread that times it, so that thread's waits are the work's.
    is_this_thread = True

    def __init__(self, declares: Declares, timer: str) -> None:
        self.declares = declares
        self._timer: Callable[[], float] = pkgutil.resolve_name(timer)
        self.is_wall_clock = self._timer in (time.perf_counter, time.monotonic, time.time)

    def parts(self, parts: int, read: int, written: int) -> int:
        """How many parts to work on, if one reads and writes so many bytes."""
        return parts

    def turns(self, read: int, held: int, beside: int = 0) -> int:
        """Among how many copies of an input the calls take turns.

        A call has to `read` so many bytes of the `held` of one copy. `beside` is needed once.
        """
        return 1

    def place(self, codes: Array, dtype: str) -> Any:
        """These bits as an array for a hook."""
        declares = self.declares
        return hand_over(_aligned(codes, declares.alignment), dtype, declares.arrays, declares.device)

    def dirty(self, shape: tuple[int, int], dtype: str) -> Any:
        """An array of NaNs for a hook to fill."""
        item = DTYPES[dtype].bits // 8
        return self.place(np.broadcast_to(np.full(item, DIRT, np.uint8).view(f"u{item}"), shape), dtype)

    def copier(self, size: int) -> Call:
        source = np.ones(size, np.uint8)
        return partial(np.copyto, source.copy(), source)

    def seconds(self, call: Call) -> float:
        start = self._timer()
        call()
        return self._timer() - start

    def subject_seconds(self, call: Call) -> float:
        """The same for a call of the subject, as against a yardstick."""
        return self.seconds(call)

    def objection(self) -> Finding | None:
        """Why the subject cannot be timed, now that it has been called."""
        return None

    def peaks(self, call: Call) -> dict[str, float]:
        return {"peak_bytes": host_peak(call, [psutil.Process()])}

    def force(self, value: Any, read: bool = False) -> None:
        """Have a lazy tensor computed, and with `read` go over its bytes. Nothing is fetched from a GPU."""
        if library := _device_library(value):
            self._await(library)
        elif read or not (isinstance(value, np.ndarray) or _is_torch(value)):
            data = view_tensor("result", value).data
            if read and data:
                np.frombuffer(data, np.uint8).max()

    def _await(self, library: str) -> None:
        open_runtime(library).synchronize()


class Device(Host):
    """Work on the current stream, timed by events."""

    # Launches queue up behind one another, so only the first one's latency is in a round.
    least_round_seconds = 0.004
    is_this_thread = False

    def __init__(self, declares: Declares, timer: str, runtime: Runtime) -> None:
        super().__init__(declares, timer)
        self._runtime = runtime

    def parts(self, parts: int, read: int, written: int) -> int:
        """The input alone outgrows L2, and all the traffic does so eight times."""
        cache = self._runtime.card.l2_bytes
        parts = max(parts, cache // read + 1, 8 * cache // (read + written) + 1)
        parts += -parts % 4
        # The arrays, the copy's two, and as much again for the subject.
        self._require(3 * parts * (read + written))
        return parts

    def turns(self, read: int, held: int, beside: int = 0) -> int:
        """One turn through them reads four times L2, so that each call finds its input gone from there."""
        turns = 4 * self._runtime.card.l2_bytes // read + 1
        self._require(3 * turns * held + beside)
        return turns

    def _require(self, needed: int) -> None:
        if needed > self._runtime.free_bytes():
            raise NoRoom(f"it needs {needed >> 20:,} MiB of free memory on the card")

    def dirty(self, shape: tuple[int, int], dtype: str) -> Any:
        memory = self._runtime.allocate(DTYPES[dtype].stored_bytes(shape))
        self._runtime.fill(memory, DIRT)
        return self._runtime.view(memory, dtype, shape)

    def copier(self, size: int) -> Call:
        return partial(self._runtime.copy, self._runtime.allocate(size), self._runtime.allocate(size))

    def seconds(self, call: Call) -> float:
        return self._runtime.seconds(call)

    def peaks(self, call: Call) -> dict[str, float]:
        self._runtime.synchronize()
        self._runtime.free_bytes()
        return {"peak_device_bytes": device_peak(call, self.declares.arrays)}

    def _await(self, library: str) -> None:
        """The event that ends the round does."""


def _device_library(value: Any) -> str:
    cupy = sys.modules.get("cupy")
    if cupy and isinstance(value, cupy.ndarray):
        return "cupy"
    return "torch" if _is_torch(value) and value.is_cuda else ""


def _is_torch(value: Any) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def _aligned(array: Array, alignment: int) -> Array:
    """A copy on a page boundary, so that two runs meet the cache in the same way."""
    boundary = int(np.lcm(4096, alignment))
    memory = np.empty(array.nbytes + boundary, np.uint8)
    copy: Array = np.ndarray(array.shape, array.dtype, memory, -memory.ctypes.data % boundary)
    copy[...] = array
    return copy
