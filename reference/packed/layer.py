"""A checked layer, and the one formula that serves every scheme."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from math import prod
from typing import Any, Self

import numpy as np

from tensorproof.reference.chunking import SCRATCH_FIXED, SCRATCH_PER_ELEMENT, Chunkable, Footprint
from tensorproof.reference.dtypes.blocks.terms import Array
from tensorproof.reference.dtypes.plain import rounded

# Decoding so many elements at a time keeps the temporary arrays in the cache.
STRIP_ELEMENTS = 2**15


@dataclass(frozen=True, eq=False)
class Factors:
    """Some rows of a weight: `(table[fields] - zero) * (scale * global_scale) + bias`, in float32.

    Every array broadcasts to the shape of `fields`. `divides` puts the global scale under the line,
    and `scale_divides` the scale. With `global_last`, the global scale multiplies the finished product.
    With a bias, the product and the sum are each rounded to `bias_type`. A scale that was itself
    quantized is a product plus `scale_offset`.
    """

    fields: Array
    scale: Array
    table: Array | None = None
    zero: Array | int = 0
    global_scale: Array | None = None
    divides: bool = False
    scale_divides: bool = False
    global_last: bool = False
    bias: Array | None = None
    bias_type: str = "F32"
    scale_offset: float = 0

    def codes(self) -> Array:
        codes = self.fields.astype(np.float32) if self.table is None else self.table.take(self.fields)
        if np.any(self.zero):
            codes -= self.zero
        return codes

    def whole_scale(self) -> Array:
        """The one factor that the codes take, but for the order of operations."""
        if self.scale_divides:
            return np.asarray(1 / self.scale)
        if self.global_scale is None:
            return self.scale
        return np.asarray(self.scale / self.global_scale if self.divides else self.scale * self.global_scale)

    def values(self) -> Array:
        with np.errstate(all="ignore"):
            values = self.codes()
            if self.scale_divides:
                values /= self.scale
            elif self.global_last and self.global_scale is not None and not self.divides:
                values *= self.scale
                values *= self.global_scale
            else:
                values *= self.whole_scale()
            if self.bias is None:
                return values
            values = rounded(values, self.bias_type)
            values += self.bias
            return rounded(values, self.bias_type)


@dataclass(frozen=True, eq=False)
class Layer(Chunkable):
    """The weight is `[outputs, inputs]` or `[experts, outputs, inputs]`."""

    scheme: str
    config: Mapping[str, Any]
    shape: tuple[int, ...]
    _base: str = field(default="", kw_only=True)

    @property
    def base(self) -> str:
        """The scheme whose codes and scales the layer has, perhaps under other names."""
        return self._base or self.scheme

    @property
    def uncut_axes(self) -> tuple[int, ...]:
        """The axes along which a chunk decodes well, but is unlike any layer that a library stores."""
        return ()

    def as_scheme(self, scheme: str) -> Self:
        return replace(self, scheme=scheme, _base=self.base)

    @abstractmethod
    def tensors(self) -> dict[str, Array]:
        """The stored tensors, as `dequantize_packed` takes them."""

    @abstractmethod
    def factors(self, expert: int, rows: range) -> Factors: ...

    @property
    @abstractmethod
    def bits(self) -> int:
        """The width of a code."""

    @property
    @abstractmethod
    def model_type(self) -> str:
        """The float dtype that the checkpoint gives as the model's, or else F32."""

    def strips(self, elements: int = STRIP_ELEMENTS) -> Iterator[tuple[int, range]]:
        """Each expert's rows, in runs of about so many elements."""
        outputs, height = self.shape[-2], self._strip_height(elements)
        for expert in range(prod(self.shape[:-2])):
            for start in range(0, outputs, height):
                yield expert, range(start, min(start + height, outputs))

    def decode(self) -> Array:
        out = np.empty((prod(self.shape[:-2]), *self.shape[-2:]), np.float32)
        for expert, rows in self.strips():
            out[expert, rows.start : rows.stop] = self.factors(expert, rows).values()
        return out.reshape(self.shape)

    def footprint(self) -> Footprint:
        strip = min(self._strip_height(STRIP_ELEMENTS), self.shape[-2]) * self.shape[-1]
        stored = sum(array.nbytes for array in self.tensors().values())
        return Footprint(stored, 4 * prod(self.shape), SCRATCH_FIXED + SCRATCH_PER_ELEMENT * strip)

    def _strip_height(self, elements: int) -> int:
        return max(elements // self.shape[-1], 1)
