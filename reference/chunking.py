"""Cutting a stored tensor into chunks that decode alone, for packed layers and block dtypes alike."""

from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from math import prod
from typing import Self, TypeVar

import numpy as np

from tensorproof.reference.dtypes.blocks.terms import Array
from tensorproof.reference.dtypes.byteorder import swap_bytes
from tensorproof.reference.dtypes.decode import PIECE_ELEMENTS, decoded_type, dequantize, smallest_unit
from tensorproof.reference.dtypes.records import DType
from tensorproof.reference.dtypes.table import find_dtype
from tensorproof.reference.tensors import Tensor

__all__ = ["CantChunk", "Chunkable", "Footprint", "Plan", "StoredTensor", "cut", "cut_points", "plan"]

C = TypeVar("C", bound="Chunkable")

# Bounds on the decoders' temporary arrays, which the tests hold against measurements.
SCRATCH_PER_ELEMENT = 24
SCRATCH_FIXED = 2**14


class CantChunk(ValueError):
    """A cut is illegal, or a memory budget is impossible."""


@dataclass(frozen=True)
class Footprint:
    """Bytes. `scratch` bounds what decoding needs beside its input and its result."""

    stored: int
    decoded: int
    scratch: int

    @property
    def peak(self) -> int:
        return self.stored + self.decoded + self.scratch


class Chunkable(ABC):
    """Stored values of a logical `shape`. Axes count from 0."""

    shape: tuple[int, ...]

    @abstractmethod
    def grain(self, axis: int) -> tuple[int, str]:
        """The shortest run along the axis that stands alone, and what holds it together."""

    @abstractmethod
    def take(self, axis: int, start: int, stop: int) -> Self:
        """What `cut` returns, unchecked."""

    @abstractmethod
    def fetched(self, fetch: Callable[[Array], Array]) -> Self:
        """The same, with each large array replaced by `fetch` of it."""

    @abstractmethod
    def footprint(self) -> Footprint: ...

    @abstractmethod
    def decode(self) -> Array: ...

    def shared(self) -> dict[str, Array]:
        """The tensor-wide scales and tables, which every chunk carries whole."""
        return {}


def with_extent(shape: Sequence[int], axis: int, extent: int) -> tuple[int, ...]:
    return (*shape[:axis], extent, *shape[axis + 1 :])


@dataclass(frozen=True, eq=False)
class StoredTensor(Chunkable):
    """A tensor of one of the 49 dtypes. `rows` holds its bytes, in its shape but for the last axis."""

    dtype: DType
    shape: tuple[int, ...]
    rows: Array
    byteorder: str = "little"

    @classmethod
    def of(cls, tensor: Tensor) -> Self:
        """A view of the tensor. A scalar becomes a vector of one element."""
        dtype, shape = find_dtype(tensor.dtype), tuple(tensor.shape) or (1,)
        if shape[-1] % smallest_unit(dtype)[1]:
            raise CantChunk(f"a row of {shape[-1]:,} elements of {dtype.name} does not fill whole bytes")
        rows = np.frombuffer(tensor.data, np.uint8).reshape(*shape[:-1], dtype.stored_bytes(shape[-1:]))
        return cls(dtype, shape, rows, tensor.byteorder)

    def grain(self, axis: int) -> tuple[int, str]:
        is_last = axis == len(self.shape) - 1
        return smallest_unit(self.dtype)[1] if is_last else 1, f"a block of {self.dtype.name}"

    def take(self, axis: int, start: int, stop: int) -> Self:
        shape = with_extent(self.shape, axis, stop - start)
        if axis == len(shape) - 1:
            start, stop = self.dtype.stored_bytes([start]), self.dtype.stored_bytes([stop])
        return replace(self, shape=shape, rows=self.rows[(*[slice(None)] * axis, slice(start, stop))])

    def fetched(self, fetch: Callable[[Array], Array]) -> Self:
        return replace(self, rows=fetch(self.rows))

    def footprint(self) -> Footprint:
        size, swapping = prod(self.shape), 3 * self.rows.size * (self.byteorder != "little")
        scratch = SCRATCH_FIXED + SCRATCH_PER_ELEMENT * min(size, PIECE_ELEMENTS) + swapping
        return Footprint(self.rows.size, size * decoded_type(self.dtype).itemsize, scratch)

    def little_endian(self) -> Array:
        """The stored bytes, as a decoder takes them."""
        if self.byteorder == "little":
            return self.rows
        swapped = swap_bytes(self.dtype, memoryview(self.rows.tobytes()))
        return np.frombuffer(swapped, np.uint8).reshape(self.rows.shape)

    def decode(self) -> Array:
        return dequantize(self.dtype.name, self.little_endian(), threads=1)


def _axis(item: Chunkable, axis: int) -> int:
    if not -len(item.shape) <= axis < len(item.shape):
        raise CantChunk(f"the shape {list(item.shape)} has no axis {axis}")
    return axis % len(item.shape)


def cut_points(item: Chunkable, axis: int) -> list[int]:
    """Every legal place to cut along the axis, with both ends."""
    axis = _axis(item, axis)
    return [*range(0, item.shape[axis], item.grain(axis)[0]), item.shape[axis]]


def cut(item: C, axis: int, start: int, stop: int) -> C:
    """The chunk whose decode is `start:stop` of the whole decode along the axis, bit for bit."""
    axis = _axis(item, axis)
    extent, (grain, reason) = item.shape[axis], item.grain(axis)
    if not 0 <= start < stop <= extent:
        raise CantChunk(f"{start}:{stop} is no run of the {extent:,} elements along axis {axis}")
    for place in (start, stop):
        if place % grain and place != extent:
            legal = f"cuts fall on multiples of {grain:,}" if grain < extent else "this axis cannot be cut"
            raise CantChunk(f"a cut at {place:,} along axis {axis} would split {reason}; {legal}")
    return item if stop - start == extent else item.take(axis, start, stop)


@dataclass(frozen=True)
class Plan:
    """Chunks of `extents`, or less at the edges. In order, their decodes are the row-major whole."""

    shape: tuple[int, ...]
    extents: tuple[int, ...]
    peak: int

    def __len__(self) -> int:
        return prod(map(len, self._starts()))

    def chunks(self, item: C) -> Iterator[tuple[tuple[int, ...], C]]:
        """Each chunk, after the index of its first element."""
        for origin in product(*self._starts()):
            chunk = item
            for axis, start in enumerate(origin):
                chunk = cut(chunk, axis, start, min(start + self.extents[axis], self.shape[axis]))
            yield origin, chunk

    def _starts(self) -> list[range]:
        return [range(0, whole, part or 1) for whole, part in zip(self.shape, self.extents, strict=True)]


def plan(item: Chunkable, budget: int) -> Plan:
    """The largest consecutive chunks whose peak is at most `budget` bytes."""
    if not prod(item.shape):
        return Plan(item.shape, item.shape, 0)
    chunk = item
    for axis, extent in enumerate(item.shape):
        grain, reason = chunk.grain(axis)
        stops = range(grain, extent + grain, grain)
        fitting = bisect_right(stops, budget, key=lambda stop: _head(chunk, axis, stop).footprint().peak)
        chunk = _head(chunk, axis, grain * max(fitting, 1))
        if fitting:
            return Plan(item.shape, chunk.shape, chunk.footprint().peak)
        if chunk.shape[axis] > 1:
            break
    because = f", since a smaller one would split {reason}" if prod(chunk.shape) > 1 else ""
    raise CantChunk(
        f"a budget of {budget:,} bytes is too small: the smallest chunk, {list(chunk.shape)},"
        f" needs {chunk.footprint().peak:,}{because}"
    )


def _head(item: C, axis: int, stop: int) -> C:
    return cut(item, axis, 0, min(stop, item.shape[axis]))
