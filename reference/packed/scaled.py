"""Layers of codes under a grid of scales, as records. A convention says how its own differ from these."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from tensorproof.reference.dtypes.blocks.terms import Array
from tensorproof.reference.packed.arrays import dtype_of, table_of
from tensorproof.reference.packed.given import EXPONENTS, FLOATS, Given, InvalidLayer
from tensorproof.reference.packed.grids import Formula, GridLayer
from tensorproof.reference.packed.parts import (
    PER_CHANNEL,
    PER_TENSOR,
    WHOLE,
    Block,
    Layout,
    Part,
    Runs,
    Shape,
    codes_part,
    grid_part,
)

FP8_TYPES = ("F8_E4M3", "F8_E5M2", "F8_E4M3FNUZ", "F8_E5M2FNUZ")
_SIGNED_BYTES = np.arange(256, dtype=np.uint8).view(np.int8).astype(np.float32)


@dataclass(frozen=True, kw_only=True)
class Scaled:
    """The names and dtypes of a layer's tensors, and its formula. Calling it reads such a layer."""

    scheme: str
    codes: str = "weight"
    code_types: Sequence[str]
    # The small float in each field, if the tensor's own dtype does not say.
    code_format: str | None = None
    ranks: Sequence[int] = (2, 3)
    scale: str = "weight_scale"
    scale_types: Sequence[str] = FLOATS
    # The outputs and inputs under one scale. Edge blocks are partial, unless `whole_blocks` forbids them.
    block: Block
    whole_blocks: bool = False
    # Signed bytes on the grid of the scales.
    zero: str | None = None
    global_scale: str | None = None
    formula: Formula = field(default_factory=Formula)
    # Codes and scales are stored inputs first.
    transposed: bool = False
    # A stack of experts may have a tensor-wide scale for each of the two projections that it fuses.
    fuses_two: bool = False

    def but(self, **changes: Any) -> Self:
        return replace(self, **changes)

    def __call__(self, given: Given) -> GridLayer:
        layout = Layout(bits=4 if self.code_format == "F4" else 8, transposed=self.transposed)
        codes, shape = codes_part(given, self.codes, self.code_types, layout, self.ranks)
        parts = {"codes": codes, "scale": self._grid(given, self.scale, self.scale_types, self.block, shape)}
        if self.zero:
            parts["zero"] = self._grid(given, self.zero, ("I8",), self.block, shape)
        if self.global_scale:
            parts["global"] = self._grid(given, self.global_scale, FLOATS, PER_TENSOR, shape)
        table = _table(self.code_format or dtype_of(codes.grid))
        layer = GridLayer(
            self.scheme, given.config.values, shape, parts=parts, table=table, formula=self.formula
        )
        return require_whole_blocks(layer) if self.whole_blocks else layer

    def _grid(self, given: Given, name: str, dtypes: Sequence[str], block: Block, shape: Shape) -> Part:
        if block != PER_TENSOR:
            return grid_part(given, name, dtypes, Layout(block, transposed=self.transposed), shape)
        values = given.array(name, dtypes)
        # Chunks that cross from one projection into the other have more runs than two.
        is_fused = self.fuses_two and len(shape) == 3 and values.ndim == 2 and len(values) == shape[0]
        if is_fused and values.shape[1] > 1 and not shape[1] % values.shape[1]:
            layout = Layout((shape[1] // values.shape[1], WHOLE))
            return Runs(name, values[..., None], layout, lambda grid: grid[..., 0])
        return grid_part(given, name, dtypes, Layout(PER_TENSOR), shape)


def _table(dtype: str) -> Array:
    return _SIGNED_BYTES if dtype == "I8" else table_of(dtype)


def require_whole_blocks(layer: GridLayer) -> GridLayer:
    """For schemes whose writers leave no partial block, so that one means that the codes were cut."""
    codes, scale = layer.parts["codes"], layer.parts["scale"]
    for side, extent, step in zip(("outputs", "inputs"), layer.shape[-2:], scale.layout.block, strict=True):
        if step and extent % step:
            found = f"tensor {codes.name!r} holds {extent:,} {side}"
            raise InvalidLayer(f"{found}, which do not fill the groups of {step:,} in {scale.name!r}")
    return layer


def block_from_shapes(given: Given, codes: str, scale: str) -> Block:
    """For conventions that record no block size, since their blocks always divide the weight."""
    sides, grid = given.array(codes, ranks=(2, 3)).shape[-2:], given.array(scale)
    if grid.ndim < 2 or not grid.size:
        return PER_TENSOR if grid.size == 1 else PER_CHANNEL
    height, width = (
        -(-side // n) if n > 1 else WHOLE for side, n in zip(sides, grid.shape[-2:], strict=True)
    )
    return height, width


def fp8_by(block: Block) -> Scaled:
    """FP8 codes under float scales."""
    scheme = {PER_TENSOR: "fp8-tensor", PER_CHANNEL: "fp8-channel-modelopt"}.get(block, "fp8-block")
    return Scaled(scheme=scheme, code_types=FP8_TYPES, block=block)


INT8 = Scaled(scheme="ct-unpacked-int8", code_types=("I8",), block=PER_CHANNEL)
MXFP8 = Scaled(scheme="mxfp8-modelopt", code_types=FP8_TYPES, scale_types=EXPONENTS, block=(1, 32))
MXFP4 = MXFP8.but(scheme="mxfp4-ct", code_types=("U8",), code_format="F4", whole_blocks=True)
NVFP4 = MXFP4.but(
    scheme="nvfp4-modelopt", scale_types=("F8_E4M3",), block=(1, 16), global_scale="weight_scale_2"
)
