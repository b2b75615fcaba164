"""Layers whose scales lie on a grid over outputs and inputs: every scheme but bitsandbytes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from math import lcm
from typing import Self

import numpy as np

from tensorproof.reference.chunking import with_extent
from tensorproof.reference.dtypes.blocks.terms import Array
from tensorproof.reference.packed.arrays import dtype_of
from tensorproof.reference.packed.given import FLOATS
from tensorproof.reference.packed.layer import Factors, Layer
from tensorproof.reference.packed.parts import INPUTS, OUTPUTS, WHOLE, Part, Runs, Shape
from tensorproof.reference.text import brief


@dataclass(frozen=True, kw_only=True)
class Formula:
    """How a scheme departs from `code * (scale * global_scale)`. `Factors` explains the flags."""

    divides: bool = False
    scale_divides: bool = False
    global_last: bool = False
    # The global scale is the stored one, or else 1, over this.
    global_over: int = 1


@dataclass(frozen=True, eq=False, kw_only=True)
class GridLayer(Layer):
    """`parts` go by role: codes, scale, and where the scheme has them zero, bias, global and groups.

    `zero_offset` is added to the stored zero point, or is the zero point. `records_shape` makes the
    tensors that hold a shape. With `shuffled`, the groups part says which scale each input takes.
    """

    parts: Mapping[str, Part]
    table: Array | None = None
    zero_offset: int = 0
    formula: Formula = field(default_factory=Formula)
    shuffled: bool = False
    records_shape: Mapping[str, Callable[[Shape], Array]] = field(default_factory=dict)

    @property
    def bits(self) -> int:
        return self.parts["codes"].layout.bits

    @property
    def model_type(self) -> str:
        dtype = dtype_of(self.parts["scale"].grid)
        return dtype if dtype in FLOATS else "F32"

    @property
    def uncut_axes(self) -> tuple[int, ...]:
        # Some inputs of a reordered layer have more groups than they fill.
        if self.shuffled:
            return (len(self.shape) + INPUTS,)
        has_runs = any(
            isinstance(part, Runs) and part.grid.shape[OUTPUTS] > 1 for part in self.parts.values()
        )
        return (len(self.shape) + OUTPUTS,) if has_runs else ()

    def tensors(self) -> dict[str, Array]:
        shapes = {name: record(self.shape) for name, record in self.records_shape.items()}
        return {part.name: part.restore(part.grid) for part in self.parts.values()} | shapes

    def shared(self) -> dict[str, Array]:
        wide = [part for part in self.parts.values() if part.layout.block == (WHOLE, WHOLE)]
        return {part.name: part.restore(part.grid) for part in wide if part.grid.size == 1}

    def grain(self, axis: int) -> tuple[int, str]:
        runs = [(part.span(axis - len(self.shape)).numerator or 1, part) for part in self.parts.values()]
        part = max(runs, key=lambda pair: pair[0])[1]
        unit = "a word" if part.layout.block[axis - len(self.shape) == INPUTS] == 1 else "a block"
        return lcm(*(run for run, _ in runs)), f"{unit} of {brief(part.name)}"

    def take(self, axis: int, start: int, stop: int) -> Self:
        from_end = axis - len(self.shape)
        parts = {role: part.take(from_end, start, stop) for role, part in self.parts.items()}
        if from_end == INPUTS and "groups" in parts and (width := parts["scale"].layout.block[1]):
            parts["groups"] = replace(parts["groups"], grid=parts["groups"].grid - start // width)
        return replace(self, shape=with_extent(self.shape, axis, stop - start), parts=parts)

    def fetched(self, fetch: Callable[[Array], Array]) -> Self:
        return replace(
            self, parts={role: replace(it, grid=fetch(it.grid)) for role, it in self.parts.items()}
        )

    def factors(self, expert: int, rows: range) -> Factors:
        parts, inputs = self.parts, self.shape[-1]

        def spread(role: str, values: Array) -> Array:
            if self.shuffled and role != "global":
                return np.asarray(values.take(parts["groups"].fields(expert, rows)[0], axis=1))
            width = parts[role].layout.block[1]
            return np.repeat(values, width, axis=1)[:, :inputs] if 0 < width < inputs else values[:, :1]

        def floats(role: str) -> Array | None:
            return spread(role, parts[role].floats(expert, rows)) if role in parts else None

        zero: Array | int = self.zero_offset
        if "zero" in parts:
            zero = spread("zero", parts["zero"].fields(expert, rows).astype(np.int16) + self.zero_offset)
        formula, wide = self.formula, floats("global")
        if formula.global_over != 1:
            wide = (np.ones((1, 1), np.float32) if wide is None else wide) / np.float32(formula.global_over)
        return Factors(
            fields=parts["codes"].fields(expert, rows)[:, :inputs],
            scale=spread("scale", parts["scale"].floats(expert, rows)),
            table=self.table,
            zero=zero,
            global_scale=wide,
            divides=formula.divides,
            scale_divides=formula.scale_divides,
            global_last=formula.global_last,
            bias=floats("bias"),
            bias_type=self.model_type,
        )

    def _strip_height(self, elements: int) -> int:
        # A word that holds several outputs is unpacked once.
        word = self.parts["codes"].span(OUTPUTS).numerator
        return max(super()._strip_height(elements) // word, 1) * word
