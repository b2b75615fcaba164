"""When a decoded block value is right. There is no free tolerance; docs/decoding.md derives each rule."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations

import numpy as np

from tensorproof.reference.declares import Declares, declared_for
from tensorproof.reference.dtypes.blocks.terms import Array, Terms
from tensorproof.reference.dtypes.plain import rounded, roundoff
from tensorproof.reference.dtypes.records import DType
from tensorproof.reference.dtypes.table import DTYPES

LARGEST = {"F32": float(np.finfo(np.float32).max), "F16": 65504.0, "BF16": (2 - 2**-7) * 2.0**127}
SMALLEST = {"F32": 2.0**-149, "F16": 2.0**-24, "BF16": 2.0**-133}


@dataclass(frozen=True)
class Precision:
    """The type that the values were rounded to, and the arithmetic that the subject declares."""

    output: str = "F32"
    compute: str = "F32"
    zero_point_form: bool = False


def precision_of(declares: Declares, dtype: DType, returned: str) -> Precision:
    """A half result speaks for itself. A wider one is held to the widest output that is declared."""
    output = returned if returned in ("F16", "BF16") else declared_for(declares, "outputs", dtype.name)[0]
    return Precision(
        output, *(declared_for(declares, it, dtype.name) for it in ("compute", "zero_point_form"))
    )


def ulp(values: Array, dtype: str) -> Array:
    """The spacing of the dtype at each value, in float64."""
    floats = DTYPES[dtype].floats
    assert floats
    exponents = np.frexp(np.maximum(np.abs(values.astype(np.float64)), 2.0 ** (1 - floats.bias)))[1]
    return np.asarray(np.ldexp(1.0, exponents - 1 - floats.fraction_bits))


def choosing_error(sizes: Array, compute: str) -> Array:
    """How far a quantizer's arithmetic may move such terms: in a scale, its inverse and a product."""
    return np.asarray(3 * roundoff(compute) * sizes.astype(np.float64))


def same_values(want: Array, got: Array) -> Array:
    """Exact equality across types. NaNs are one class, and the sign of a float's zero counts."""
    if want.dtype.kind == "c":
        return np.asarray(same_values(want.real, got.real) & same_values(want.imag, got.imag))
    with np.errstate(invalid="ignore", over="ignore"):
        same = equal(want, got)
        if want.dtype.kind in "iu":
            # Promotion to float64 would hide a lost low bit.
            same &= got.real.astype(want.dtype) == want
        elif want.dtype.kind == "f":
            same &= (want != 0) | (np.signbit(want) == np.signbit(got.real))
    return same


def plain_choices(exact: Array, outputs: Sequence[str]) -> list[Array]:
    """The right results of a plain dtype: exact, or all rounded to an output, perhaps by way of another."""
    twice = [rounded(rounded(exact, first), last) for first, last in permutations(_halves(outputs), 2)]
    return [exact, *(rounded(exact, output) for output in outputs), *twice]


def _halves(outputs: Sequence[str]) -> list[str]:
    return sorted(set(outputs) - {"F32"})


def values_of(terms: Terms, precision: type = np.float32) -> Array:
    values: Array = np.empty(terms.codes.shape, precision)
    with np.errstate(all="ignore"):
        terms.evaluate(values)
    return values


def equal(want: Array, got: Array) -> Array:
    """NaNs are one class, and so are the zeros."""
    return np.asarray((want == got) | (np.isnan(want) & np.isnan(got)))


def fits(dtype: DType, terms: Terms, got: Array, precision: Precision) -> Array:
    """Which elements of `got`, float32 with a row for each block, are right."""
    right, left_out = _judged(dtype, terms, got, precision)
    return np.asarray(right | left_out)


def explains(dtype: DType, terms: Terms, got: Array, precision: Precision) -> Array:
    """As `fits`, but for diagnosis: an element that the rule leaves out must look like its excuse."""
    right, left_out = _judged(dtype, terms, got, precision)
    if not np.any(left_out):
        return right
    with np.errstate(all="ignore"):
        # A scale that underflows takes with it codes of up to 12.
        underflowed = np.abs(got - values_of(terms)) <= 12 * SMALLEST[precision.compute]
    return np.asarray(right | (left_out & (~np.isfinite(got) | underflowed)))


def _judged(dtype: DType, terms: Terms, got: Array, precision: Precision) -> tuple[Array, Array | bool]:
    """The elements that are close enough, and those that the rule leaves out."""
    right = equal(rounded(values_of(terms), precision.output), got)
    if right.all() or precision == Precision():
        return right, False
    # What is more precise than was declared is right too.
    right |= equal(values_of(terms), got)
    exact = values_of(terms, np.float64)
    # Rounding the exact value straight to a half type can differ from going through float32.
    right |= equal(rounded(exact, precision.output), got)
    if precision.compute == "F32" and not precision.zero_point_form:
        return right, False
    with np.errstate(all="ignore"):
        bound, left_out = _error_bound(dtype, terms, exact, precision)
        return right | (np.abs(got - exact) <= bound), left_out


def _spread(term: Array | None, elements: int, default: float) -> Array:
    """The magnitude of a shared term, at each element."""
    if term is None:
        return np.array(default)
    return np.repeat(np.abs(term.astype(np.float64)), elements // term.shape[1], axis=1)


def _error_bound(dtype: DType, terms: Terms, exact: Array, precision: Precision) -> tuple[Array, Array]:
    """The forward error bound of each element, and the elements where an intermediate may overflow."""
    compute, tiny = precision.compute, SMALLEST[precision.compute]
    scale, groups, offset = (
        _spread(term, dtype.elements, default)
        for term, default in ((terms.scale, 1), (terms.group_scales, 1), (terms.offset, 0))
    )
    codes = _spread(terms.codes, dtype.elements, 0)
    roundings = _roundings(dtype, terms, compute)
    floor: Array | float = 0.0
    left_out: Array = np.zeros(exact.shape, bool)
    if compute == "F16" and _has_fractions(dtype, terms):
        floor = tiny * (1 + groups + codes)
    if dtype.scales[0].dtype == "F8_E8M0" and compute == "F16":
        left_out |= (scale < tiny) | (12 * scale > LARGEST[compute])
    if precision.zero_point_form and dtype.zero_point:
        # scale * code - scale * zero point
        codes, roundings = terms.codes.astype(np.float64) + 2 * dtype.zero_point, roundings + 1
    elif precision.zero_point_form and terms.offset is not None:
        # scale * (code + offset / scale)
        floor, roundings = floor + tiny * (1 + scale * groups), roundings + 2
        left_out |= ~(offset / (scale * groups) + codes < LARGEST[compute] / 2)
    size, error = scale * groups * codes + offset, roundings * roundoff(compute)
    largest = np.maximum(size, scale * np.maximum(groups, codes))
    left_out |= largest * (1 + 2 * error) > LARGEST[compute]
    bound = error / (1 - error) * size + floor
    if precision.output not in ("F32", compute):
        left_out |= np.abs(exact) + bound > LARGEST[precision.output]
        bound += roundoff(precision.output) * (np.abs(exact) + bound) + SMALLEST[precision.output] / 2
    return bound, left_out


def _roundings(dtype: DType, terms: Terms, compute: str) -> int:
    """On the longest path: each operation, and the conversion of a scale that the type cannot hold."""
    stored = dtype.scales[0].dtype
    if stored not in ("F16", "F32"):
        return 0
    operations = 1 + (terms.group_scales is not None) + (terms.offset is not None)
    return operations + (roundoff(compute) > roundoff(stored))


def _has_fractions(dtype: DType, terms: Terms) -> bool:
    """Whole multiples of an f16 lose nothing to underflow; fractions of one do."""
    factors = [it for it in (terms.group_scales, terms.codes) if it is not None and it.dtype.kind == "f"]
    return dtype.scales[0].dtype == "F32" or any((factor % 1).any() for factor in factors)
