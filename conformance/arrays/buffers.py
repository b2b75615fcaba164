"""Arrays for hooks, laid out inside larger buffers so that any stray write shows."""

from functools import cache
from importlib import import_module
from math import lcm, prod
from operator import mul
from typing import Any, Literal

import numpy as np

from tensorproof.conformance.arrays.device import Runtime, runtime_for
from tensorproof.generators.decode.samples import strides_of
from tensorproof.reference.declares import Declares
from tensorproof.reference.dtypes.blocks.terms import Array
from tensorproof.reference.dtypes.plain import numpy_type
from tensorproof.reference.dtypes.table import DTYPES
from tensorproof.reference.text import counted

GUARD_BYTES = 2**16
# As a float this is huge but finite, so adding to it or reading it shows.
GUARD = 0x7B
# NaN in every float type: it survives being added to, or multiplied by 0.
DIRT = 0xFF


def boundary_for(alignment: int) -> int:
    """Arrays start where an allocator would put them, unless a case moves them."""
    return lcm(alignment, 256)


class Guarded:
    """An array of unsigned items, with `guard` bytes around it and in its gaps. Only a matrix has layouts."""

    def __init__(
        self, shape: tuple[int, ...], item: int, layout: str, offset: int, alignment: int, guard: int = GUARD
    ) -> None:
        dense = tuple(item * prod(shape[axis + 1 :]) for axis in range(len(shape)))
        strides = dense if layout == "dense" else strides_of(layout, shape, item, alignment)
        boundary = boundary_for(alignment)
        size = max(map(mul, shape, strides), default=item) if all(shape) else 0
        self._guard = guard
        self._memory = np.empty(size + offset + boundary + 2 * GUARD_BYTES, np.uint8)
        self._start = GUARD_BYTES + -(self._memory.ctypes.data + GUARD_BYTES) % boundary + offset
        self._end = self._start + size
        self._guards = [self._memory[: self._start], self._memory[self._end :]]
        # An array without gaps needs no guard inside, since its owner writes all of it.
        if size > item * prod(shape):
            self._guards = [self._memory]
        for guards in self._guards:
            guards.fill(guard)
        array: Array = np.ndarray(shape, f"u{item}", self._memory, self._start, strides)
        self._strides, self._boundary, self._is_reversed = strides, boundary, layout == "reversed rows"
        self.array = array[::-1] if self._is_reversed else array
        self._runtime: Runtime | None = None
        self.mirror: Any = None

    def lend(self, dtype: str, declares: Declares) -> Any:
        """The array as a hook takes it. A device gets a copy of the whole buffer, guards and all."""
        self._runtime = runtime = runtime_for(declares)
        if runtime is None:
            return hand_over(self.array, dtype, declares.arrays)
        self.mirror = runtime.allocate_at(len(self._memory), self._memory.ctypes.data, self._boundary)
        self.send()
        array = runtime.view(self.mirror[self._start :], dtype, self.array.shape, self._strides)
        return array[::-1] if self._is_reversed else array

    def send(self) -> None:
        """Bring the device's copy up to date."""
        if self._runtime:
            self._runtime.write(self.mirror, self._memory)

    def fetch(self) -> None:
        """Take what the device's copy holds when the current stream gets to it."""
        if self._runtime:
            self._memory[:] = self._runtime.read(self.mirror)

    def trespass(self, name: str) -> str:
        """What was written outside the array, if anything. This may overwrite the array."""
        if all(_run_of(self._guard).startswith(guards.data) for guards in self._guards):
            return ""
        self.array[...] = int.from_bytes(bytes([self._guard]) * self.array.itemsize)
        return trespass_in(self._memory, self._start, self._end, name, self._guard)


@cache
def _run_of(guard: int) -> bytes:
    """An intact guard is the start of this, unless it is longer. Comparing bytes is the quickest test."""
    return bytes([guard]) * 2 * GUARD_BYTES


def trespass_in(guards: Array, start: int, end: int, name: str, guard: int = GUARD) -> str:
    """Which of the guard bytes changed. The array lay between `start` and `end`."""
    if guards.min() == guard == guards.max():
        return ""
    places = np.flatnonzero(guards != guard)
    first = int(places[0])
    if first < start:
        where = f"from {start - first:,} before its start"
    else:
        where = f"from {first - end:,} past its end" if first >= end else "between its rows"
    return f"{counted(len(places), 'byte')} outside {name} changed, {where}"


# Checking a declaration takes longer than many a hook does.
@cache
def _declaring(library: Any, device: Literal["cpu", "cuda"]) -> Declares:
    return Declares(arrays=library, device=device)


def hand_over(codes: Array, dtype: str, library: str, device: Literal["cpu", "cuda"] = "cpu") -> Any:
    """Unsigned items as an array of this dtype, for this array library: a view, or a copy on a device."""
    if runtime := runtime_for(_declaring(library, device)):
        return runtime.upload(codes, dtype)
    name = DTYPES[dtype].array
    if library == "torch":
        torch = import_module("torch")
        signed = torch.from_numpy(codes.view(f"i{codes.itemsize}"))
        return signed.view(getattr(torch, str(name)))
    return codes.view(numpy_type(dtype))
