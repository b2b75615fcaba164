"""When an output is right. There is no free tolerance; docs/matmul.md derives the rule.

An output must equal the exact sum, rounded once, if no order of its terms can round. Any other is held to
the forward error bound of the declared arithmetic.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tensorproof.conformance.compare.tolerances import LARGEST, SMALLEST
from tensorproof.generators.matmul.activations import are_held, weight_types
from tensorproof.reference.dtypes.blocks.terms import Array
from tensorproof.reference.dtypes.plain import rounded, roundoff
from tensorproof.reference.products.arithmetic import Arithmetic
from tensorproof.reference.products.weights import Strip, Weights, quantum, times

# Unless an activation is a power of two: converting it, which TF32 does by cutting, and the product.
_ACTIVATION_ROUNDINGS = 3
# If `compute` holds the weights: applying a group's scale or an offset after the product.
_HELD_ROUNDINGS = 1
# Kernels store an activation scale in F16, and the sum of a group too.
_SCALE_ERROR = 2.0**-10


@dataclass(frozen=True)
class Expected:
    """For each output: the exact sum, and how far from it the last rounding may start. It is 0 if exact.

    An output is `left_out` if a declared F16 stage cannot hold some part of it.
    """

    exact: Array
    error: Array
    left_out: Array

    def allowed(self, through: str) -> Array:
        """How far a result may be off that was rounded to this type."""
        last = roundoff(through) * (np.abs(self.exact) + self.error) + SMALLEST[through] / 2
        return np.asarray(self.error + last)

    def is_judged(self, through: str) -> Array:
        return np.asarray(~self.left_out & ~(np.abs(self.exact) + self.error > LARGEST[through]))

    def matches(self, got: Array, through: str) -> Array:
        is_exact = (got == rounded(self.exact, through)) | (got == self.exact)
        if is_exact.all():
            return np.asarray(is_exact)
        is_close = (self.error > 0) & (np.abs(got - self.exact) <= self.allowed(through))
        return np.asarray(is_exact | is_close | (np.isnan(self.exact) & ~np.isfinite(got)))


def expect(weights: Weights, x: Array, experts: Array | None, arithmetic: Arithmetic) -> Expected:
    shape = (len(x), weights.shape[-2])
    expected = Expected(np.empty(shape), np.empty(shape), np.empty(shape, bool))
    for expert in [0] if experts is None else np.unique(experts).tolist():
        chosen = slice(None) if experts is None else np.flatnonzero(experts == expert)
        rows = _Rows(x[chosen], arithmetic)
        for outputs, strip in weights.strips(expert):
            place = (chosen, slice(outputs.start, outputs.stop))
            sizes = times(rows.magnitudes, strip.sizes)
            is_exact = _is_exact(rows, weights, strip, sizes)
            expected.exact[place] = times(rows.values, strip.values)
            expected.error[place] = 0 if is_exact.all() else ~is_exact * _bound(rows, weights, strip, sizes)
            expected.left_out[place] = _overflows(rows, weights, strip, sizes)
    return expected


def group_peaks(sizes: Array, group: int) -> Array:
    """For each magnitude, the largest of its group along the row."""
    inputs = sizes.shape[1]
    starts = np.arange(0, inputs, group)
    return np.repeat(np.maximum.reduceat(sizes, starts, axis=1), np.diff([*starts, inputs]), axis=1)


class _Rows:
    """Activations, and what the bounds need to know of each row. A NaN counts in the sum alone."""

    def __init__(self, x: Array, arithmetic: Arithmetic) -> None:
        self.arithmetic = arithmetic
        self.values = x.astype(np.float64)
        self._sizes = np.fmax(np.abs(x), 0).astype(np.float32, copy=False)
        self.magnitudes = self._sizes.astype(np.float64)

    @cached_property
    def quanta(self) -> Array:
        return quantum(self.magnitudes, axis=1)[:, None]

    @cached_property
    def are_powers_of_two(self) -> Array:
        """Then they are exact in any type, and so are their products."""
        return np.asarray(~(self._sizes.view(np.uint32) & 0x7FFFFF).any(axis=1, keepdims=True))

    @cached_property
    def are_lossless(self) -> Array:
        """Whether quantizing keeps each value of a row, in the declared groups or in runs of them."""
        arithmetic = self.arithmetic
        if not arithmetic.group:
            return np.ones((len(self.values), 1), bool)
        scales, own = (
            group_peaks(self._sizes, arithmetic.group) / arithmetic.peak,
            group_peaks(self._sizes, arithmetic.run),
        )
        codes = self._sizes / np.where(scales > 0, scales, 1)
        nearest = np.rint(codes) if arithmetic.int8_activations else rounded(codes, "F8_E4M3")
        is_kept = (nearest == codes) & ((own == 0) | (own == scales * arithmetic.peak))
        return np.asarray((is_kept & (scales.view(np.uint32) & 0x7FFFFF == 0)).all(axis=1, keepdims=True))

    @cached_property
    def slack(self) -> Array:
        """How far quantizing may move each value."""
        arithmetic, peaks = self.arithmetic, group_peaks(self._sizes, self.arithmetic.group)
        if arithmetic.int8_activations:
            half_step = peaks / (2 * arithmetic.peak) * (self._sizes < peaks)
        else:
            # The scale may be rounded up to a power of two, which doubles the step of the subnormals.
            half_step = self._sizes * roundoff("F8_E4M3") + peaks / arithmetic.peak * 2.0**-9
        coarsest = max(roundoff(arithmetic.compute), roundoff(arithmetic.input))
        scale_error = (self._sizes + half_step) * max(_SCALE_ERROR, 4 * coarsest)
        underflow = arithmetic.peak * SMALLEST["F16"] / 2
        return np.asarray((half_step + scale_error + underflow) * (self._sizes > 0) * ~self.are_lossless)


def _is_exact(rows: _Rows, weights: Weights, strip: Strip, sizes: Array) -> Array:
    """Every partial sum is a multiple of one power of two, and too small for the accumulator to round it."""
    arithmetic = rows.arithmetic
    if not are_held(weights, strip, arithmetic) or np.any(strip.slack):
        return np.zeros(sizes.shape, bool)
    unit = rows.quanta * strip.quantum
    is_exact = sizes * roundoff(arithmetic.accumulate) <= unit
    if not is_exact.all() and strip.is_held_by(arithmetic.accumulate):
        # A lone term has no partial sums.
        is_exact |= rows.are_powers_of_two & (np.count_nonzero(rows.magnitudes, axis=1) == 1)[:, None]
    is_exact &= rows.are_lossless
    if arithmetic.compute != "F32":
        is_exact &= rows.are_powers_of_two & (rows.quanta >= SMALLEST[arithmetic.compute])
    return np.asarray(is_exact & (unit >= max(SMALLEST[stage] for stage in arithmetic.stages)))


def _bound(rows: _Rows, weights: Weights, strip: Strip, sizes: Array) -> Array:
    arithmetic, types = rows.arithmetic, weight_types(weights, rows.arithmetic)
    moved, magnitudes, is_lit = np.zeros(sizes.shape), rows.magnitudes, rows.magnitudes > 0
    if not rows.are_lossless.all():
        moved, magnitudes = times(rows.slack, strip.sizes), magnitudes + rows.slack
    if np.any(strip.slack):
        moved += times(magnitudes, np.broadcast_to(strip.slack, strip.codes.shape))
    if "F16" in (*types, arithmetic.accumulate):
        # An activation, a scale, a weight or a product may each be rounded to a subnormal.
        moved += SMALLEST["F16"] * (
            times(is_lit, 1 + strip.sizes) + times(magnitudes, 1 + strip.unscaled_sizes)
        )
    of_weights = _HELD_ROUNDINGS if are_held(weights, strip, arithmetic) else weights.roundings
    roundings = of_weights + _ACTIVATION_ROUNDINGS * ~rows.are_powers_of_two
    of_terms = (1 + max(map(roundoff, types))) ** roundings
    of_sum = (1 + roundoff(arithmetic.accumulate)) ** is_lit.sum(axis=1, keepdims=True)
    return np.asarray(moved + (sizes + moved) * (of_terms * of_sum - 1))


def _overflows(rows: _Rows, weights: Weights, strip: Strip, sizes: Array) -> Array:
    arithmetic, limit = rows.arithmetic, LARGEST["F16"]
    overflows = sizes > (limit if arithmetic.accumulate == "F16" else LARGEST["F32"])
    if "F16" in weight_types(weights, arithmetic):
        overflows |= strip.sizes.max(axis=1) > limit
    if arithmetic.compute == "F16":
        overflows |= (
            rows.magnitudes.max(axis=1, keepdims=True) * np.maximum(strip.sizes.max(axis=1), 1) > limit
        )
    return np.asarray(overflows)
