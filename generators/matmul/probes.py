"""The probes: weights and activations whose product shows one kind of fault. docs/matmul.md has the reasons.

A probe says what to try and at which shape. Its numbers also depend on the arithmetic that is declared.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cache
from math import ceil, floor, log2

import numpy as np

from tensorproof.generators.contents import random_words
from tensorproof.generators.matmul import activations
from tensorproof.generators.matmul.activations import Request
from tensorproof.generators.matmul.sources import Contents, Shape, Source, weights_of
from tensorproof.reference.dtypes.blocks.terms import Array
from tensorproof.reference.dtypes.plain import rounded
from tensorproof.reference.products.arithmetic import Arithmetic
from tensorproof.reference.products.weights import Weights, times

_USUAL_EXPONENT = -6
# The least normal F16, and a subnormal one. Real K-quants have such scales.
_SMALL_EXPONENT, _SUBNORMAL_EXPONENT = -14, -20
# Eight times the largest F16.
_LARGE_SUM = 2**19
_BEYOND_F16 = 2**16
# Below the largest F16.
_F16_ROOM = 2**15


class Kind(StrEnum):
    INTEGERS = "integers"
    ONE_HOT = "one-hot"
    LONE_INTEGERS = "one integer a row"
    ORDINARY_VALUES = "one ordinary activation a row"
    BETWEEN_CODES = "activations between two codes"
    SMALL_SCALES = "small scales"
    SUBNORMAL_SCALES = "subnormal scales"
    LARGE_SUMS = "large sums"
    LARGE_ACTIVATIONS = "activations beyond F16"
    EXTREMES = "extreme codes"
    ZEROS = "groups of zeros"
    GAUSSIAN = "gaussian activations"
    NAN = "a NaN activation"
    TINY = "activations of 2^-20"
    HUGE = "activations of 2^12"


@dataclass(frozen=True)
class Sample:
    """The inputs of a probe. `x` holds the rows of all its calls, as float32 values of the input type.

    `experts` has an index for each row, if the weights are a stack. The product by `rounded_x`, where
    there is one, is right too.
    """

    weights: Weights
    x: Array
    batch: int
    experts: Array | None = None
    rounded_x: Array | None = None

    def one_call(self, rows: Array) -> "Sample":
        """With the rows of these indices as its batch."""
        experts, rounded_x = (None if it is None else it[rows] for it in (self.experts, self.rounded_x))
        return Sample(self.weights, self.x[rows], len(rows), experts, rounded_x)


@dataclass(frozen=True)
class Probe:
    """`y[batch, outputs] = x[batch, inputs] · Wᵀ`, by one of so many `experts` if that is not 0.

    `layout` is that of x in memory. `fallback` is tried if the subject refuses this shape.
    """

    kind: Kind
    source: Source
    batch: int
    outputs: int
    inputs: int
    experts: int = 0
    layout: str = "dense"
    fallback: "Probe | None" = None

    @property
    def shape(self) -> Shape:
        return (self.experts, self.outputs, self.inputs)[not self.experts :]

    @property
    def dimensions(self) -> str:
        stack = f" E={self.experts}" if self.experts else ""
        return f"M={self.batch} N={self.outputs} K={self.inputs}{stack}"

    def applies_to(self, arithmetic: Arithmetic) -> bool:
        if not self.source.goes_with(arithmetic.input):
            return False
        if self.kind is Kind.BETWEEN_CODES:
            return bool(arithmetic.group) and not arithmetic.input.startswith("F8")
        if self.kind is Kind.LARGE_ACTIVATIONS:
            # Sound kernels keep the scale of int8 activations in F16.
            return not _has_narrow_range(arithmetic) and not arithmetic.int8_activations
        if self.kind in (Kind.SUBNORMAL_SCALES, Kind.TINY):
            return not _has_narrow_range(arithmetic)
        return self.kind is not Kind.HUGE or not arithmetic.input.startswith("F8")

    def sample(self, arithmetic: Arithmetic, most_calls: int, label: str = "") -> Sample:
        """`label` draws other weights."""
        contents = replace(self._contents(arithmetic), label=label)
        request = Request(weights_of(self.source, self.shape, contents), arithmetic, self.batch, most_calls)
        rounded_x = None
        if self.kind is Kind.BETWEEN_CODES:
            x, rounded_x = activations.between_codes(request)
        elif self.kind is Kind.LARGE_SUMS:
            x, shift = _large_sums(request)
            raised = replace(contents, exponent=(contents.exponent or 0) + shift)
            request = replace(request, weights=weights_of(self.source, self.shape, raised))
        else:
            x = _ACTIVATIONS[self.kind](request)
        return Sample(
            request.weights, rounded(x, arithmetic.input), self.batch, self._route(len(x)), rounded_x
        )

    def _contents(self, arithmetic: Arithmetic) -> Contents:
        if self.kind in (Kind.ONE_HOT, Kind.GAUSSIAN):
            return Contents(model_type=arithmetic.input)
        small_groups = arithmetic.stages != ("F32", "F32")
        exponents = {Kind.SMALL_SCALES: _SMALL_EXPONENT, Kind.SUBNORMAL_SCALES: _SUBNORMAL_EXPONENT}
        return Contents(
            exponent=exponents.get(self.kind, _usual_exponent(self.source, small_groups)),
            small_groups=small_groups,
            is_extreme=self.kind is Kind.EXTREMES,
            model_type=arithmetic.input,
        )

    def _route(self, rows: int) -> Array | None:
        """Some experts get many rows and some none. The first row takes the last one."""
        if not self.experts:
            return None
        words = random_words(f"matmul experts {self.batch}", rows)
        chosen = np.where(words >> np.uint64(62), words, 1) % np.uint64(self.experts)
        chosen[0] = self.experts - 1
        if self.kind is Kind.LARGE_SUMS:
            # The signs of x are those of the first expert's weights.
            chosen[:] = 0
        return chosen.astype(np.int32)


@cache
def _usual_exponent(source: Source, small_groups: bool) -> int:
    """Scales of 2^-6, or less if the codes are wide, so that an F16 result does not overflow."""
    shape = (source.usual_experts, max(source.output_step, 32), max(source.block, 256))[
        not source.usual_experts :
    ]
    largest = source.make(shape, Contents(0, small_groups)).first_strip.unscaled_sizes.max()
    return min(_USUAL_EXPONENT, 2 - ceil(log2(largest)))


def _has_narrow_range(arithmetic: Arithmetic) -> bool:
    return "F16" in (*arithmetic.stages, arithmetic.input) or arithmetic.input.startswith("F8")


def _small_scales(request: Request) -> Array:
    """The product of the two scales underflows in F16, unless such a type is declared."""
    exponent = -4 if _has_narrow_range(request.arithmetic) else _SMALL_EXPONENT
    return np.ldexp(activations.integers(request), exponent)


def _large_sums(request: Request) -> tuple[Array, int]:
    """Rows whose sum passes the range of F16, and the power of two by which to raise the weights for that.

    In every other row the second half cancels the first, so that even an F16 result holds the sum. Large
    activations are what real models have, so they go as far as sound kernels bear, and the weights the rest.
    """
    arithmetic, strip = request.arithmetic, request.weights.first_strip
    x = activations.integers(request, align=True)
    x /= request.row_factors(len(x))
    half = request.inputs // 2
    reached = np.abs(times(x[:, :half], strip.values[:, :half])).max(axis=1).min()
    x[1::2, half:] *= -1
    wanted, largest = ceil(log2(_LARGE_SUM / max(reached, strip.quantum))), float(np.abs(x).max())
    highest: float = 2**8 if arithmetic.input.startswith("F8") else 2**12
    if arithmetic.int8_activations:
        # Kernels keep the sum of a run of them in F16.
        sums = np.add.reduceat(np.abs(x), np.arange(0, request.inputs, arithmetic.run), axis=1)
        highest = min(highest, _F16_ROOM * largest / sums.max())
    if arithmetic.compute == "F16":
        wanted = min(wanted, floor(log2(_F16_ROOM / largest / strip.sizes.max())))
        highest = min(highest, max(_F16_ROOM / strip.unscaled_sizes.max(), largest))
    if arithmetic.accumulate == "F16":
        wanted = min(wanted, floor(log2(_F16_ROOM / times(np.abs(x), strip.sizes).max())))
        highest = largest
    of_x = min(wanted, floor(log2(highest / largest)))
    return np.ldexp(x, of_x), wanted - of_x


def _extremes(request: Request) -> Array:
    """Small enough that an F16 sum of unscaled codes does not overflow."""
    return activations.all_peaks(request) / 2**6


def _with_nan(request: Request) -> Array:
    x = activations.integers(request)
    x[:: request.batch, request.inputs // 3] = np.nan
    return x


def _at_level(level: float) -> Callable[[Request], Array]:
    """About this value throughout, as a power of two times the peak."""
    return lambda request: activations.all_peaks(request) * level / 2 ** ceil(log2(request.arithmetic.peak))


_ACTIVATIONS: dict[Kind, Callable[[Request], Array]] = {
    Kind.INTEGERS: activations.integers,
    Kind.ONE_HOT: activations.one_hot,
    Kind.LONE_INTEGERS: activations.one_hot,
    Kind.LARGE_ACTIVATIONS: lambda request: activations.integers(request) * np.float32(_BEYOND_F16),
    Kind.ORDINARY_VALUES: activations.ordinary_values,
    Kind.SMALL_SCALES: _small_scales,
    Kind.SUBNORMAL_SCALES: activations.integers,
    Kind.EXTREMES: _extremes,
    Kind.ZEROS: activations.with_zeros,
    Kind.GAUSSIAN: activations.gaussian,
    Kind.NAN: _with_nan,
    Kind.TINY: _at_level(2.0**-20),
    Kind.HUGE: _at_level(2.0**12),
}
