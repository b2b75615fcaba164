"""The values on which a codec is held to the laws, and the error that it is allowed there."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tensorproof.conformance.suites.codecs.claims import Claims
from tensorproof.generators.codecs.edges import SMALLEST
from tensorproof.reference.codecs.states import LARGEST, Values, in_blocks
from tensorproof.reference.dtypes.blocks.terms import Array
from tensorproof.reference.dtypes.encode import largest_code
from tensorproof.reference.dtypes.plain import value_table
from tensorproof.reference.dtypes.table import SMALL_FLOATS

# Below this, mainstream codecs clamp their scale or overflow its reciprocal.
LEAST_BLOCK = 1e-10
# A few roundings in float32.
ROUNDING = 2.0**-21
_SLACK = 1 + 1e-4
_ZERO_FLOOR = 1e-12
# What is assumed of a codec that does not say: F16 holds such a scale, and any 8-bit float such a value.
_SCALED_LARGEST = 2.0**15
UNSCALED_LARGEST = 2.0**6
UNSCALED_FLOOR = 2.0**-14
# Block scales in 8 bits are off by up to 0.7% of the largest in bitsandbytes, and in 6 bits by 0.8%.
_TENSOR_FLOOR = 2.0**-6


@dataclass(frozen=True)
class Cast:
    """The range of the float format to which a codec rounds each value."""

    smallest_normal: float
    largest: float


@dataclass(frozen=True)
class Domain:
    """A block's largest magnitude is zero, or from `least` to `largest`. Precision ends at `floor`.

    Under a tensor-wide scale it also ends at the share `tensor_floor` of the tensor's largest magnitude.
    """

    claims: Claims
    cast: Cast | None
    least: float
    largest: float
    floor: float
    tensor_floor: float

    @classmethod
    def of(cls, claims: Claims, cast: Cast | None = None) -> Self:
        floor = max(claims.floor or 0, cast.smallest_normal if cast else 0)
        if claims.bound_kind == "value" and claims.floor is None and not cast:
            floor = UNSCALED_FLOOR
        assumed = _SCALED_LARGEST if claims.bound_kind == "block" else UNSCALED_LARGEST
        largest = np.float32(min(claims.largest or (cast.largest if cast else assumed), LARGEST))
        if claims.largest and float(largest) > claims.largest:
            largest = np.float32(np.nextafter(largest, np.float32(0)))
        tensor_floor = (claims.tensor_floor or _TENSOR_FLOOR) if claims.has_tensor_scale else 0
        return cls(claims, cast, LEAST_BLOCK, float(largest), floor, tensor_floor)

    def floor_in(self, values: Values) -> float:
        """Where precision ends in a tensor of these values."""
        return max(self.floor, self.tensor_floor_in(values))

    def zero_floor(self, values: Values) -> float:
        return max(self.claims.floor or 0, _ZERO_FLOOR, self.tensor_floor_in(values)) * _SLACK

    def down_to_zero(self) -> Self:
        """Without the allowance for small values that the codec did not ask for."""
        return replace(self, least=0, floor=self.floor if self.cast else self.claims.floor or 0)

    def up_to_infinity(self) -> Self:
        return self if self.claims.largest else replace(self, largest=LARGEST)

    def for_measuring(self) -> Self:
        return replace(self if self.cast else self.up_to_infinity(), least=0)

    def fit(self, values: Values, clip: bool = False) -> Values:
        """The nearest input within the domain. Unless it is clipped, it is scaled by a power of two."""
        values = values if self.claims.signed else np.abs(values)
        if (excess := float(np.abs(values).max(initial=0)) / self.largest) > 1 and not clip:
            values = np.ldexp(values, -int(np.ceil(np.log2(excess))))
        values = values.clip(-self.largest, self.largest)
        reach = self.reach(values)
        return np.where((reach > 0) & (reach < self.least), np.float32(0), values)

    def reach(self, values: Values) -> Array:
        """For each value, the largest magnitude in its block."""
        block = self.claims.block or max(values.size, 1)
        peaks = in_blocks(np.abs(values), block).max(axis=1).astype(np.float64)
        return np.repeat(peaks, block)[: values.size]

    def basis(self, values: Values) -> Array:
        """For each value, the magnitude to which its error is related."""
        return self.reach(values) if self.claims.bound_kind == "block" else np.abs(values).astype(np.float64)

    def allowed_error(self, values: Values) -> Array:
        assert self.claims.bound is not None
        basis, bound = self.basis(values), self.claims.bound
        promised = np.full(values.size, bound) if self.claims.bound_kind == "absolute" else bound * basis
        allowed = promised * _SLACK + (ROUNDING * basis + SMALLEST / 2 if bound else 0)
        floor = self.floor_in(values)
        return np.where(basis < floor, np.maximum(allowed, floor * _SLACK), allowed)

    def tensor_floor_in(self, values: Values) -> float:
        return self.tensor_floor and self.tensor_floor * float(np.abs(values).max(initial=0))


def recognise_cast(values: Values, decoded: Values) -> Cast | None:
    """The format, if each value became one of its two neighbours in a small float format."""
    for dtype in sorted(SMALL_FLOATS, key=lambda it: it.bits):
        if (floats := dtype.floats) and floats.signed and dtype.bits >= 8:
            table, normal = value_table(floats), 2.0 ** (1 - floats.bias)
            step = np.maximum(np.abs(values), normal) * 2.0**-floats.fraction_bits
            if np.all(np.abs(decoded - values) <= step) and np.isin(decoded, table).all():
                return Cast(normal, float(table[largest_code(floats)]))
    return None
