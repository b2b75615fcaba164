"""The weights of a product as exact terms, from which its value and its rounding errors follow."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from math import prod

import numpy as np
from threadpoolctl import ThreadpoolController

from tensorproof.reference.dtypes.blocks.terms import Array, terms_of
from tensorproof.reference.dtypes.plain import rounded
from tensorproof.reference.dtypes.records import DType
from tensorproof.reference.packed.conventions.gguf import BlockLayer
from tensorproof.reference.packed.grids import GridLayer
from tensorproof.reference.packed.layer import Factors, Layer

# The terms of so many weights are held at a time, in some ten float64 arrays.
STRIP_ELEMENTS = 2**19


def times(x: Array, weights: Array) -> Array:
    """`x @ weights.T` in one thread. More would spin afterwards, on processors that a subject needs."""
    with _thread_pools().limit(limits=1, user_api="blas"):
        return np.asarray(x @ weights.T)


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


def quantum(values: Array, axis: int | None = None) -> Array:
    """The largest power of two that divides all the finite values, or infinity if they are all 0."""
    sizes = np.abs(values).max(axis, keepdims=True)
    unit = np.ldexp(1.0, np.frexp(sizes)[1] - 53)
    bits = np.bitwise_or.reduce((values / unit).astype(np.int64), axis, keepdims=True)
    return np.asarray(np.where(bits == 0, np.inf, (bits & -bits) * unit)).squeeze(axis)


@dataclass(frozen=True, eq=False)
class Strip:
    """Some rows of a weight: `scale * group_scale * codes + offset`, in float64.

    Every array broadcasts to the shape of `codes`. A kernel may add `zero` to the codes, and take it off
    after the sum; or it may take off `middle`, to make them signed.
    `slack` is how far a weight may honestly lie from its value before any arithmetic.
    """

    codes: Array
    scale: Array
    group_scale: Array | float = 1.0
    zero: Array | float = 0.0
    middle: float = 0.0
    offset: Array | float = 0.0
    slack: Array | float = 0.0

    @cached_property
    def step(self) -> Array:
        return self.scale * self.group_scale

    @cached_property
    def values(self) -> Array:
        return np.asarray(self.step * self.codes + self.offset)

    @cached_property
    def unscaled_sizes(self) -> Array:
        shift = np.maximum(np.abs(self.zero), self.middle)
        return np.asarray(np.abs(self.group_scale) * (np.abs(self.codes + self.zero) + shift))

    @cached_property
    def sizes(self) -> Array:
        """The sum of the magnitudes of a weight's terms. A rounding error is a share of this."""
        return np.asarray(np.abs(self.scale) * self.unscaled_sizes + np.abs(self.offset))

    @cached_property
    def quantum(self) -> float:
        """The largest power of two that divides every term."""
        of_codes = min(float(quantum(self.codes)), 1.0)
        return min(float(quantum(self.step)) * of_codes, float(quantum(np.asarray(self.offset))))

    def is_held_by(self, dtype: str) -> bool:
        """Whether the type holds the weights, and every intermediate on the way to them."""
        if dtype == "F32" and self.sizes.max() <= self.quantum * 2**24:
            return True
        if dtype not in self._held_by:
            shifted = self.codes + self.zero
            parts = (
                self.step,
                shifted,
                self.step * shifted,
                self.step * self.codes,
                self.offset,
                self.values,
            )
            self._held_by[dtype] = all(np.array_equal(rounded(np.asarray(it), dtype), it) for it in parts)
        return self._held_by[dtype]

    @cached_property
    def _held_by(self) -> dict[str, bool]:
        return {}


@dataclass(frozen=True, eq=False)
class Weights(ABC):
    """A matrix `[outputs, inputs]`, or a stack of them.

    `is_dyadic`: every scale is a power of two, so that a product can be exact in any order of operations.
    """

    is_dyadic: bool = field(default=False, kw_only=True)

    @property
    @abstractmethod
    def shape(self) -> tuple[int, ...]: ...

    @property
    @abstractmethod
    def feature(self) -> str:
        """The dtype or the scheme."""

    @property
    def model_type(self) -> str:
        """The float type in which a checkpoint's weights are meant to be used."""
        return "F32"

    @property
    def roundings(self) -> int:
        """On the longest path: converting a scale, and a group's scale, the code and the offset."""
        return 4

    @abstractmethod
    def strip(self, expert: int, rows: range) -> Strip: ...

    def strips(self, expert: int = 0) -> Iterator[tuple[range, Strip]]:
        """One expert's rows, a few at a time. A small weight keeps them."""
        outputs, inputs = self.shape[-2:]
        if expert in self._kept:
            yield range(outputs), self._kept[expert]
        elif prod(self.shape) <= STRIP_ELEMENTS:
            yield range(outputs), self._kept.setdefault(expert, self.strip(expert, range(outputs)))
        else:
            height = max(STRIP_ELEMENTS // inputs, 1)
            for start in range(0, outputs, height):
                rows = range(start, min(start + height, outputs))
                yield rows, self.strip(expert, rows)

    @cached_property
    def first_strip(self) -> Strip:
        return next(self.strips())[1]

    @cached_property
    def _kept(self) -> dict[int, Strip]:
        return {}


@dataclass(frozen=True, eq=False)
class BlockWeights(Weights):
    """`data` has the stored bytes of a row along its last axis."""

    dtype: DType
    data: Array

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.data.shape[:-1], self.data.shape[-1] * 8 // self.dtype.bits * self.dtype.elements)

    @property
    def feature(self) -> str:
        return self.dtype.name

    def strip(self, expert: int, rows: range) -> Strip:
        stored = self.data.reshape(-1, *self.data.shape[-2:])[expert, rows.start : rows.stop]
        terms = terms_of(self.dtype, np.ascontiguousarray(stored).reshape(-1, self.dtype.bits // 8))

        def spread(term: Array) -> Array:
            shared_by = self.dtype.elements // term.shape[1]
            return np.repeat(term.astype(np.float64), shared_by, axis=1).reshape(len(rows), -1)

        return Strip(
            codes=terms.codes.astype(np.float64).reshape(len(rows), -1),
            scale=spread(terms.scale),
            group_scale=1.0 if terms.group_scales is None else spread(terms.group_scales),
            zero=float(self.dtype.zero_point),
            offset=0.0 if terms.offset is None else spread(terms.offset),
        )


@dataclass(frozen=True, eq=False)
class PackedWeights(Weights):
    layer: Layer

    @property
    def shape(self) -> tuple[int, ...]:
        return self.layer.shape

    @property
    def feature(self) -> str:
        return self.layer.scheme

    @property
    def model_type(self) -> str:
        return self.layer.model_type

    @property
    def roundings(self) -> int:
        """A global scale or a constant is one more factor, and may be taken as its reciprocal."""
        return super().roundings + 2 * (self.layer.factors(0, range(1)).global_scale is not None)

    @property
    def has_constant(self) -> bool:
        """Whether a factor such as 1/127 keeps every product from being exact."""
        return isinstance(self.layer, GridLayer) and self.layer.formula.global_over != 1

    @cached_property
    def blocks(self) -> BlockWeights | None:
        """Those under the tensor-wide scale, for a layer of GGUF."""
        if isinstance(self.layer, BlockLayer) and self.layer.blocks.dtype.is_block:
            return BlockWeights(self.layer.blocks.dtype, self.layer.blocks.rows)
        return None

    def strip(self, expert: int, rows: range) -> Strip:
        if self.blocks and isinstance(self.layer, BlockLayer):
            strip, factor = self.blocks.strip(expert, rows), float(self.layer.scales[expert])
            return replace(strip, scale=strip.scale * factor, offset=strip.offset * factor)
        factors = self.layer.factors(expert, rows)
        codes, scale = factors.codes().astype(np.float64), _whole_scale(factors)
        offset: Array | float = 0.0 if factors.bias is None else factors.bias.astype(np.float64)
        is_unsigned = factors.table is None and factors.bias is None and factors.fields.dtype.kind != "f"
        return Strip(
            codes=codes,
            scale=scale,
            zero=factors.zero,
            middle=2.0 ** (self.layer.bits - 1) * is_unsigned,
            offset=offset,
            slack=self._slack(factors, codes * scale + offset),
        )

    def _slack(self, factors: Factors, exact: Array) -> Array | float:
        """The weights may have gone through the model's dtype, and a quantized scale is itself rounded."""
        slack: Array | float = 0.0
        if self.model_type != "F32":
            once = np.abs(rounded(exact, self.model_type) - exact)
            slack = once if factors.bias is None else np.maximum(once, np.abs(factors.values() - exact))
        if factors.scale_offset:
            terms = np.abs(factors.scale) + abs(factors.scale_offset)
            slack = slack + np.abs(factors.codes()) * terms * 2.0**-22
        return slack


def _whole_scale(factors: Factors) -> Array:
    scale = factors.scale.astype(np.float64)
    if factors.scale_divides:
        return 1 / scale
    if factors.global_scale is None:
        return scale
    return np.asarray(scale / factors.global_scale if factors.divides else scale * factors.global_scale)
