"""llama.cpp's tensor-wide scales: `NAME.scale` multiplies `NAME.weight`, whatever its block type.

The config is ours: `gguf`, with the `dtype` of the weight, whose tensor holds the stored bytes of each row.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tensorproof.reference.chunking import StoredTensor
from tensorproof.reference.dtypes.blocks.terms import Array
from tensorproof.reference.dtypes.decode import smallest_unit
from tensorproof.reference.dtypes.table import DTYPES, GGML_DTYPES
from tensorproof.reference.packed.convention import Convention
from tensorproof.reference.packed.given import Given, InvalidLayer
from tensorproof.reference.packed.layer import Factors, Layer
from tensorproof.reference.packed.members import Members

SCALED_TYPES = tuple(
    dtype.name for dtype in GGML_DTYPES.values() if dtype.is_block or dtype.name.startswith("F8")
)
# llama.cpp's converter writes a scale beside these, unless it is 1.
USUALLY_SCALED = ("NVFP4", "F8_E4M3")


@dataclass(frozen=True, eq=False, kw_only=True)
class BlockLayer(Layer):
    """`scales` has one value for each expert, or for the whole weight."""

    blocks: StoredTensor
    scales: Array

    @property
    def bits(self) -> int:
        return self.blocks.dtype.bits // smallest_unit(self.blocks.dtype)[1]

    @property
    def model_type(self) -> str:
        return "F32"

    def tensors(self) -> dict[str, Array]:
        return {"weight": self.blocks.rows, "scale": self.scales}

    def shared(self) -> dict[str, Array]:
        return {"scale": self.scales} if self.scales.size == 1 else {}

    def grain(self, axis: int) -> tuple[int, str]:
        return self.blocks.grain(axis)

    def take(self, axis: int, start: int, stop: int) -> Self:
        blocks = self.blocks.take(axis, start, stop)
        scales = self.scales[start:stop] if axis == len(self.shape) - 3 else self.scales
        return replace(self, shape=blocks.shape, blocks=blocks, scales=scales)

    def fetched(self, fetch: Callable[[Array], Array]) -> Self:
        return replace(self, blocks=self.blocks.fetched(fetch), scales=fetch(self.scales))

    def factors(self, expert: int, rows: range) -> Factors:
        blocks = self.blocks.take(0, expert, expert + 1) if len(self.shape) > 2 else self.blocks
        decoded = blocks.take(len(self.shape) - 2, rows.start, rows.stop).decode().reshape(len(rows), -1)
        return Factors(decoded, np.ones((1, 1), np.float32), global_scale=self.scales[expert].reshape(1, 1))


def _read(given: Given) -> BlockLayer:
    dtype = DTYPES[given.config.choice("dtype", SCALED_TYPES)]
    rows, (size, elements) = given.array("weight", ("U8",), ranks=(2, 3)), smallest_unit(dtype)
    if rows.shape[-1] % size:
        raise InvalidLayer(
            f"tensor 'weight' has rows of {rows.shape[-1]:,} bytes; a block of {dtype.name} has {size}"
        )
    shape = (*rows.shape[:-1], rows.shape[-1] // size * elements)
    scales = given.shaped("scale", ("F32",), [shape[:-2] or (1,)], f"a weight of {list(shape)}")
    base = f"gguf-{dtype.slug}"
    layer = BlockLayer(
        base, given.config.values, shape, blocks=StoredTensor(dtype, shape, rows), scales=scales
    )
    return layer.as_scheme("gguf-scaled")


GGUF = Convention(methods=("gguf",), members=Members(read=("dtype",)), read=_read)
