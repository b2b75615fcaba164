"""Arrays for hooks, laid out inside larger buffers so that any stray write shows."""

from importlib import import_module
from typing import Any

import numpy as np

from tensorproof.reference.blocks.terms import Array
from tensorproof.reference.dtypes import DTYPES
from tensorproof.reference.text import counted

GUARD_BYTES = 2**16
# As a float this is huge but finite, so adding to it or reading it shows.
_GUARD = 0x7B
# NaN in every float type: it survives being added to, or multiplied by 0.
DIRT = 0xFF
_ROW_GAP = 24


class Guarded:
    """A two-dimensional array of unsigned items, with guard bytes around it and in its gaps."""

    def __init__(self, shape: tuple[int, ...], item: int, layout: str, offset: int, alignment: int) -> None:
        rows, columns = shape
        row = columns * item
        padded = row + _ROW_GAP + -(row + _ROW_GAP) % max(alignment, item)
        strides = {
            "padded rows": (padded, item),
            "every other byte": (2 * row, 2 * item),
            "column-major": (item, rows * item),
        }.get(layout, (row, item))
        boundary = max(alignment, 256)
        size = max(rows * strides[0], columns * strides[1]) if rows * columns else 0
        self._memory = np.full(size + offset + boundary + 2 * GUARD_BYTES, _GUARD, np.uint8)
        self._start = GUARD_BYTES + -(self._memory.ctypes.data + GUARD_BYTES) % boundary + offset
        self._end = self._start + size
        array: Array = np.ndarray(shape, f"u{item}", self._memory, self._start, strides)
        self.array = array[::-1] if layout == "reversed rows" else array

    def trespass(self, name: str) -> str:
        """What was written outside the array, if anything. This overwrites the array."""
        self.array[...] = int.from_bytes(bytes([_GUARD]) * self.array.itemsize)
        if self._memory.min() == _GUARD == self._memory.max():
            return ""
        places = np.flatnonzero(self._memory != _GUARD)
        first = int(places[0])
        if first < self._start:
            where = f"from {self._start - first:,} before its start"
        else:
            where = f"from {first - self._end:,} past its end" if first >= self._end else "between its rows"
        return f"{counted(len(places), 'byte')} outside {name} changed, {where}"


def hand_over(codes: Array, dtype: str, library: str) -> Any:
    """A view of unsigned items as an array of this dtype, for this array library."""
    name = DTYPES[dtype].array
    if library == "torch":
        torch = import_module("torch")
        signed = torch.from_numpy(codes.view(f"i{codes.itemsize}"))
        return signed.view(getattr(torch, str(name)))
    return codes.view(import_module("ml_dtypes").bfloat16 if dtype == "BF16" else name)
