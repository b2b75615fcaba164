"""Inputs for any dtype: ordinary contents in many shapes and layouts, and the codes of plain types."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from tensorproof.generators.contents import Bytes, edge_codes, stream, tensor, tensor_of_codes
from tensorproof.generators.decode.samples import Rows, View
from tensorproof.reference.dtypes.decode import smallest_unit
from tensorproof.reference.dtypes.records import DType
from tensorproof.reference.dtypes.table import DTYPES

_STRIDED = (
    View(data="padded rows"),
    View(data="every other byte"),
    View(data="column-major"),
    View(data="reversed rows"),
    View(out="padded rows"),
    View(out="column-major"),
)


def _ordinary(dtype: DType, rows: int, units: int) -> Bytes:
    """A unit is a block, or the fewest elements that fill whole bytes."""
    size, elements = smallest_unit(dtype)
    data = tensor(dtype.name, (rows, units * elements), "decode").data
    return np.frombuffer(data, np.uint8).reshape(rows, units * size)


def basic(dtype: DType) -> Iterator[Rows]:
    yield Rows("ordinary contents", _ordinary(dtype, 4, max(8, 512 // smallest_unit(dtype)[1])))


def _around_tiles(largest: int) -> list[int]:
    return sorted({2**power + step for power in range(1, largest.bit_length()) for step in (-1, 0, 1)})


def _sizes(dtype: DType) -> list[tuple[int, int]]:
    """Rows, and the units in a row."""
    sizes = [(1, count) for count in _around_tiles(2**12 if dtype.is_block else 2**16)]
    sizes += [(count, 1) for count in _around_tiles(2**10)]
    sizes += [size for count in _around_tiles(2**7) for size in ((3, count), (count, 3))]
    sizes += [(9, 9), (33, 33), (17, 65), (65, 17), (129, 65) if dtype.is_block else (257, 1025)]
    return list(dict.fromkeys(sizes))


# Each hook in turn asks for the same one.
@lru_cache(maxsize=1)
def _pool_of_shapes(dtype: DType) -> Bytes:
    return _ordinary(dtype, max(rows * units for rows, units in _sizes(dtype)), 1)


def shapes(dtype: DType) -> Iterator[Rows]:
    pool = _pool_of_shapes(dtype)
    for rows, units in _sizes(dtype):
        row = f"{units} blocks" if dtype.is_block else f"{units * smallest_unit(dtype)[1]} elements"
        yield Rows(f"{rows} by {row}", pool[-rows * units :].reshape(rows, -1))


def empty(dtype: DType) -> Iterator[Rows]:
    yield Rows("no rows", _ordinary(dtype, 1, 2)[:0])
    yield Rows("rows of no elements", _ordinary(dtype, 2, 1)[:, :0])


def strided(dtype: DType) -> Iterator[Rows]:
    (rows,) = basic(dtype)
    for view in _STRIDED:
        yield Rows(f"input: {view.data}" if view.out == "dense" else f"out: {view.out}", rows.array, view)


def unaligned(dtype: DType) -> Iterator[Rows]:
    (rows,) = basic(dtype)
    for offset in (1, 2, 3, 4, 8):
        yield Rows(f"{offset} times the alignment past a boundary", rows.array, View(offset=offset))


def twice(dtype: DType) -> Iterator[Rows]:
    (rows,) = basic(dtype)
    yield Rows("ordinary contents, then the same rows in reverse order", rows.array, View(twice=True))


def plain_codes(dtype: DType) -> Iterator[Rows]:
    parts = DTYPES["F32"] if dtype.kind == "complex" else dtype
    codes = [0, 1, 1, 0] if dtype.kind == "bool" else edge_codes(parts)
    # Narrow codes move through every position in their bytes.
    codes = [code for turn in range(4 if dtype.bits < 8 else 1) for code in codes[turn:] + codes[:turn]]
    data = np.frombuffer(tensor_of_codes(parts.name, codes).data, np.uint8)
    yield Rows("every code" if dtype.bits <= 16 else "the extreme codes", data.reshape(1, -1))


def plain_random(dtype: DType) -> Iterator[Rows]:
    data = stream(f"{dtype.name} random", dtype.stored_bytes([2**14])).reshape(16, -1)
    # No meaning is given to other BOOL bytes.
    yield Rows("random bytes", data & 1 if dtype.kind == "bool" else data)
