"""What a formula is given and what it returns. The first axis of every array counts blocks."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensorproof.reference.dtypes.records import F16, DType

Array = NDArray[Any]


class Fields:
    """A batch of blocks. Each field of the layout is an attribute: a dense array with a row a block."""

    def __init__(self, dtype: DType, blocks: NDArray[np.uint8]) -> None:
        self._layout = {field.name: field for field in dtype.layout}
        self._blocks = blocks

    def __getattr__(self, name: str) -> Array:
        field = self._layout[name]
        # Copying the field as one opaque item is ten times as fast as copying its bytes.
        items = self._blocks[:, field.offset : field.end].view(f"V{field.end - field.offset}")
        words: Array = items.copy().view(field.word.numpy)
        return words.astype(np.float32) if field.word is F16 else words


@dataclass(frozen=True)
class Terms:
    """Each value is `(scale * group_scales) * codes + offset`, in float32.

    A term with fewer columns than `codes` is shared by equal runs of elements. `rows` are the
    codebook rows that the codes came from, for the formats that have a codebook.
    """

    scale: Array
    codes: Array
    group_scales: Array | None = None
    offset: Array | None = None
    rows: Array | None = None

    def evaluate(self, out: Array) -> None:
        """Fill a dense array of the shape of `codes`. With float64 the values are exact."""
        factor = self.scale.astype(out.dtype, copy=False)
        if self.group_scales is not None:
            factor = factor * self.group_scales
        np.copyto(out, self.codes)
        _apply(np.multiply, out, factor)
        if self.offset is not None:
            _apply(np.add, out, self.offset)


def _apply(operation: np.ufunc, out: Array, shared: Array) -> None:
    runs = out.reshape(*shared.shape, out.shape[1] // shared.shape[1])
    operation(runs, shared[:, :, None], out=runs)


def terms_of(dtype: DType, blocks: NDArray[np.uint8]) -> Terms:
    assert dtype.formula
    with np.errstate(all="ignore"):
        return dtype.formula(Fields(dtype, blocks))
