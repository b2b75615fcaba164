"""One stored tensor of a layer, seen as a grid over the weight's outputs and inputs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from math import ceil, gcd
from typing import Self

import numpy as np

from tensorproof.reference.dtypes.blocks.terms import Array
from tensorproof.reference.packed.arrays import dtype_of, table_of, unpack_fields
from tensorproof.reference.packed.given import Given, InvalidLayer
from tensorproof.reference.text import brief

EXPERTS, OUTPUTS, INPUTS = -3, -2, -1
# In a block, the extent that covers a whole axis.
WHOLE = 0
# The nibble of an AWQ word that holds each of its eight outputs.
AWQ_NIBBLES = [0, 4, 1, 5, 2, 6, 3, 7]

Block = tuple[int, int]
Shape = tuple[int, ...]
PER_TENSOR, PER_CHANNEL = (WHOLE, WHOLE), (1, WHOLE)


@dataclass(frozen=True)
class Layout:
    """Each field serves a `block` of weights. With `bits`, fields are packed into words `along` an axis.

    `transposed` tensors are stored inputs first.
    """

    block: Block = (1, 1)
    bits: int = 0
    along: int = INPUTS
    transposed: bool = False
    interleaved: bool = False

    def span(self, axis: int, item_bytes: int) -> Fraction:
        """How many weights along the axis one stored item covers."""
        fields = Fraction(8 * item_bytes, self.bits) if self.bits and axis == self.along else Fraction(1)
        return fields * self.block[axis]

    def grid_shape(self, shape: Shape, item_bytes: int) -> Shape:
        spans = [self.span(axis, item_bytes) for axis in (OUTPUTS, INPUTS)]
        return (*shape[:-2], *(ceil(n / it) if it else 1 for n, it in zip(shape[-2:], spans, strict=True)))


@dataclass(frozen=True, eq=False)
class Part:
    """`grid` has the axes of the weight, and `restore` gives such an array its stored shape.

    `byte_type` is the small float that a one-byte scale holds.
    """

    name: str
    grid: Array
    layout: Layout
    restore: Callable[[Array], Array] = np.asarray
    byte_type: str = "F8_E8M0"

    @property
    def dtype(self) -> str:
        """That of the values, which plain bytes do not show."""
        stored = dtype_of(self.grid)
        return self.byte_type if stored == "U8" else stored

    def span(self, axis: int) -> Fraction:
        """Zero if every chunk along the axis needs the whole part."""
        if axis == EXPERTS:
            return Fraction(len(self.grid) > 1)
        return self.layout.span(axis, self.grid.itemsize)

    def take(self, axis: int, start: int, stop: int) -> Self:
        if not (span := self.span(axis)):
            return self
        run = self.grid.swapaxes(0, axis)[start // span : ceil(stop / span)]
        return replace(self, grid=run.swapaxes(0, axis))

    def fields(self, expert: int, rows: range) -> Array:
        """A row of fields for each of these outputs, or one row for all. A row may end in padding."""
        layout, height = self.layout, self.layout.block[0]
        grid = self.grid if self.grid.ndim == 2 else self.grid[expert % len(self.grid)]
        first, end = (rows.start // height, (rows.stop - 1) // height + 1) if height else (0, 1)
        if layout.bits and layout.along == OUTPUTS:
            # The fewest whole words that hold whole fields.
            count, words = Fraction(8 * grid.itemsize, layout.bits).as_integer_ratio()
            fields = unpack_fields(grid[first // count * words : -(-end // count) * words].T, layout.bits)
            if layout.interleaved:
                fields = fields.reshape(-1, 8)[:, AWQ_NIBBLES].reshape(fields.shape)
            fields = np.ascontiguousarray(fields.T[first % count :][: end - first])
        else:
            fields = unpack_fields(grid[first:end], layout.bits) if layout.bits else grid[first:end]
        if height > 1 and end - first > 1:
            return fields[np.arange(rows.start, rows.stop) // height - first]
        return fields

    def floats(self, expert: int, rows: range) -> Array:
        fields = self.fields(expert, rows)
        if fields.itemsize > 1:
            return fields.astype(np.float32)
        dtype = dtype_of(fields)
        return table_of(self.byte_type if dtype == "U8" else dtype).take(fields.view(np.uint8))


class Runs(Part):
    """One value for each run of outputs, as fused projections have. Unlike a block, a run may be cut."""

    def span(self, axis: int) -> Fraction:
        return Fraction(1) if axis == OUTPUTS else super().span(axis)

    def take(self, axis: int, start: int, stop: int) -> Self:
        if axis != OUTPUTS:
            return super().take(axis, start, stop)
        height = self.layout.block[0]
        is_within_one = start // height == (stop - 1) // height
        step = stop - start if is_within_one else gcd(height, start, stop)
        grid = self.grid[..., np.arange(start, stop, step) // height, :]
        return replace(self, grid=grid, layout=Layout((step, WHOLE)))


def _transposed(array: Array) -> Array:
    return array.swapaxes(-1, -2)


def codes_part(
    given: Given, name: str, dtypes: Sequence[str], layout: Layout, ranks: Sequence[int] = (2, 3)
) -> tuple[Part, Shape]:
    """The tensor of codes, and the shape of the weight that fills it."""
    array = given.array(name, dtypes, ranks)
    part = (
        Part(name, _transposed(array), layout, _transposed)
        if layout.transposed
        else Part(name, array, layout)
    )
    sides = [part.grid.shape[axis] * part.span(axis) for axis in (OUTPUTS, INPUTS)]
    if any(side.denominator > 1 for side in sides):
        found = f"tensor {brief(name)} has shape {list(array.shape)}"
        raise InvalidLayer(f"{found}, which is no whole number of {layout.bits}-bit codes")
    return part, (*array.shape[:-2], *map(int, sides))


def grid_part(given: Given, name: str, dtypes: Sequence[str], layout: Layout, shape: Shape) -> Part:
    """A tensor that must cover a weight of this shape. Extents of 1 are spelled in several ways."""
    *stack, rows, columns = grid = layout.grid_shape(shape, given.array(name, dtypes).itemsize)
    forms: dict[Shape, Callable[[Array], Array]] = {}
    if layout.transposed:
        forms[*stack, columns, rows] = _transposed
    else:
        forms[grid] = np.asarray
        forms[*stack, rows, 1, columns, 1] = lambda it: it[..., None, :, None]
    if layout.block == (1, WHOLE) and not layout.transposed:
        forms[*stack, rows] = lambda it: it[..., 0]
    if layout.block == (WHOLE, WHOLE):
        forms = {(*stack,): lambda it: it[..., 0, 0], (*stack, 1): lambda it: it[..., 0], **forms}
        forms |= {(): lambda it: it.reshape(()), (1,): lambda it: it.reshape(-1)}
    array = given.shaped(name, dtypes, list(forms), f"a weight of {list(shape)}{_describe(layout, shape)}")
    if layout.transposed:
        return Part(name, _transposed(array), layout, _transposed)
    return Part(name, array.reshape(grid if array.size > 1 else [1] * len(grid)), layout, forms[array.shape])


def _describe(layout: Layout, shape: Shape) -> str:
    height, width = (side or whole for side, whole in zip(layout.block, shape[-2:], strict=True))
    blocks = f" in blocks of {height} x {width}" if layout.block != (1, 1) else ""
    return blocks + (f" at {layout.bits} bits" if layout.bits else "")
