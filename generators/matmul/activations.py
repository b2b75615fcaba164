"""The activations of the probes. Each function gives the rows of several calls, one call after another."""

from dataclasses import dataclass
from functools import lru_cache
from math import ceil, gcd, sqrt

import numpy as np

from tensorproof.generators.contents import random_words, stream
from tensorproof.generators.matmul.sources import coin_flips
from tensorproof.reference.dtypes.blocks.terms import Array
from tensorproof.reference.dtypes.plain import roundoff
from tensorproof.reference.products.arithmetic import Arithmetic
from tensorproof.reference.products.weights import Strip, Weights

# A row's load is estimated from means, and its outputs scatter around that.
_MARGIN = 1.25
# With no more terms than this, the bound on a float32 sum stays far below one of them.
_MOST_INEXACT_TERMS = 256
# E4M3 has a step of 1 between 8 and 16, as int8 has everywhere.
_UNIT_STEPS = range(9, 15)


@dataclass(frozen=True)
class Request:
    """`batch` rows a call, for these weights and this kernel. A sparse probe takes up to `most_calls`."""

    weights: Weights
    arithmetic: Arithmetic
    batch: int
    most_calls: int

    @property
    def inputs(self) -> int:
        return self.weights.shape[-1]

    def rows_for(self, wanted: int) -> int:
        """Whole calls with so many rows, as far as they are allowed. A small batch gets two."""
        return self.batch * min(max(ceil(wanted / self.batch), 1 + (self.batch < 4)), self.most_calls)

    def row_factors(self, rows: int) -> Array:
        """Without them, a kernel could take one row's activation scale for another's."""
        return np.ldexp(np.float32(1), np.arange(rows) % self.batch % 3)[:, None]


def weight_types(weights: Weights, arithmetic: Arithmetic) -> set[str]:
    """The types in which a weight may be computed. A model in the type of x is meant to be used so."""
    return {arithmetic.compute, weights.model_type if weights.model_type == arithmetic.input else "F32"}


def are_held(weights: Weights, strip: Strip, arithmetic: Arithmetic) -> bool:
    """Whether these weights come out exactly, in whichever way the kernel computes them."""
    return weights.is_dyadic and all(map(strip.is_held_by, weight_types(weights, arithmetic)))


def integers(request: Request, align: bool = False) -> Array:
    """Small integers, in as many columns of a row as keep every partial sum exact.

    In every fourth row, or with `align` in all, the signs are those of one row of weights. That output
    does not cancel, and so needs the whole width of the accumulator.
    """
    arithmetic, inputs = request.arithmetic, request.inputs
    unit, sets, is_exact = _lighting(request)
    # A few terms reach no large sum, and the bound on many still shows an overflow.
    if align and not is_exact and arithmetic.accumulate == "F32":
        sets = 1
    rows = request.rows_for(sets + request.batch * (sets > 1))
    signs, doubled = _signs_and_doublings(rows, inputs)
    x = (1 + doubled).astype(np.float32)
    if arithmetic.group:
        x = _with_peaks(x, arithmetic) if is_exact else np.full_like(x, arithmetic.peak)
        groups = coin_flips("matmul groups", (rows, ceil(inputs / arithmetic.group)))
        x *= 1 + groups[:, np.arange(inputs) // arithmetic.group]
    x *= signs
    aligned = np.arange(rows) if align else np.arange(1, rows, 4)
    values = request.weights.first_strip.values
    x[aligned] = np.copysign(x[aligned], values[_spread(len(aligned), len(values))])
    if sets > 1:
        # The first row has the last column, where tails are lost.
        x *= ((inputs - 1) // unit - np.arange(inputs) // unit) % sets == _spread(rows, sets)[:, None]
    return x * request.row_factors(rows)


def one_hot(request: Request) -> Array:
    """One value a row, which absmax quantization keeps, so that each output is one weight."""
    rows = request.rows_for(request.inputs)
    signs = 1 - 2 * (np.arange(rows) // 2 % 2)
    return _in_one_column(request, request.arithmetic.peak * signs * request.row_factors(rows)[:, 0])


def ordinary_values(request: Request) -> Array:
    """One value a row, with every bit of its fraction in use."""
    words = random_words("matmul values", request.rows_for(16))
    fractions = 1 + (words >> np.uint64(41)) / 2**23
    exponents, signs = (words % np.uint64(7)).astype(np.int32) - 3, 1 - 2 * (np.arange(len(words)) % 2)
    return _in_one_column(request, np.ldexp(fractions, exponents) * signs)


def between_codes(request: Request) -> tuple[Array, Array]:
    """Values a quarter of a step off their codes, and those codes.

    The quarters of two neighbours cancel, since kernels sum a group either before or after rounding it.
    """
    arithmetic, inputs = request.arithmetic, request.inputs
    rows, runs = request.rows_for(4), ceil(inputs / max(arithmetic.run, 2))
    signs, raised = _signs_and_doublings(rows, inputs)
    steps = stream("matmul steps", rows * inputs).reshape(rows, inputs) % len(_UNIT_STEPS) + _UNIT_STEPS[0]
    codes = _with_peaks(steps.astype(np.float32), arithmetic)
    columns = np.arange(inputs)
    partners = np.minimum(columns ^ 1, inputs - 1)
    quarters = (0.5 * raised[:, columns & ~1] - 0.25) * (1 - 2 * (columns % 2))
    quarters *= (np.maximum(codes, codes[:, partners]) < arithmetic.peak) & (partners != columns)
    # One run a row keeps the sums small.
    lit = (columns // max(arithmetic.run, 2) == _spread(rows, runs)[:, None]) * request.row_factors(rows)
    return ((signs * codes + quarters) * lit).astype(np.float32), (signs * codes * lit).astype(np.float32)


def all_peaks(request: Request) -> Array:
    """Every activation is the largest of its group, and a row has one sign. Integer products saturate."""
    rows = request.rows_for(2)
    signs = 1 - 2 * (np.arange(rows)[:, None] % 2)
    return np.asarray(np.full(request.inputs, request.arithmetic.peak) * signs, np.float32)


def with_zeros(request: Request) -> Array:
    """Integers, but for rows and stretches of zeros. The scale of such a group has no reciprocal."""
    x = integers(request).copy()
    x[1::3] = 0
    x[:, np.arange(request.inputs) // 256 % 2 == 1] = 0
    return x


def gaussian(request: Request) -> Array:
    """Near enough, as the sum of four uniform numbers, which is the same on every platform."""
    rows = request.rows_for(1)
    words = stream("matmul gaussian", 8 * rows * request.inputs).view("<u2").reshape(4, rows, -1)
    return np.asarray((words.sum(axis=0) / 2**16 - 2) * sqrt(3), np.float32)


def _lighting(request: Request) -> tuple[int, int, bool]:
    """The columns that are lit together, how many sets of those a row takes turns with, and exactness."""
    weights, arithmetic, strip = request.weights, request.arithmetic, request.weights.first_strip
    unit = arithmetic.run
    # A half type does not hold the product of a weight and a peak.
    has_products = arithmetic.compute == "F32" or not arithmetic.group
    if has_products and are_held(weights, strip, arithmetic):
        mean = 1.5 * (arithmetic.peak + 1.5 * (unit - 1)) / unit
        load = mean * strip.sizes.sum(axis=1).max() / strip.quantum * roundoff(arithmetic.accumulate)
        sets = max(ceil(_MARGIN * load), 1)
        if sets <= ceil(request.inputs / unit):
            return unit, sets, True
    # The bound grows with the square of the terms, and must stay well below one of them.
    coarsest = max(map(roundoff, (*arithmetic.stages, *weight_types(weights, arithmetic))))
    return 1, ceil(request.inputs / min(int(1 / (3 * sqrt(coarsest))), _MOST_INEXACT_TERMS)), False


def _with_peaks(magnitudes: Array, arithmetic: Arithmetic) -> Array:
    """Put the largest code into each run, so that quantizing by absmax loses nothing."""
    rows, inputs = magnitudes.shape
    starts = np.arange(0, inputs, arithmetic.run)
    places = stream("matmul peaks", rows * len(starts)).reshape(rows, -1)
    columns = starts + places % np.minimum(arithmetic.run, inputs - starts)
    np.put_along_axis(magnitudes, columns, arithmetic.peak, axis=1)
    return magnitudes


def _in_one_column(request: Request, values: Array) -> Array:
    x = np.zeros((len(values), request.inputs), np.float32)
    x[np.arange(len(values)), request.inputs - 1 - _spread(len(values), request.inputs)] = values
    return x


def _spread(count: int, modulus: int) -> Array:
    """Each number below `modulus` in turn, from 0, in an order in which any start is spread evenly."""
    stride = next(step for step in range(int(0.618 * modulus), modulus + 1) if gcd(step, modulus) == 1)
    return np.arange(count) * stride % modulus


# The same shapes come for every dtype.
@lru_cache(maxsize=64)
def _signs_and_doublings(rows: int, inputs: int) -> tuple[Array, Array]:
    negated, doubled = coin_flips(f"matmul activations {rows} {inputs}", (2, rows, inputs))
    return 1 - 2 * negated, doubled
