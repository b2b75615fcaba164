"""Why a round trip breaks a law. A cause must hold for every value that breaks it, and spare the rest.

Inputs are shrunk to a few values before they are reported, so each text says what is seen before it says why.
"""

from dataclasses import replace

import numpy as np

from tensorproof.conformance.compare.causes.blanks import all_blank
from tensorproof.conformance.compare.causes.shared_causes import TRUNCATED, worded
from tensorproof.conformance.core.results import Cause
from tensorproof.conformance.suites.codecs.domain import ROUNDING, Domain
from tensorproof.reference.codecs.states import Values
from tensorproof.reference.dtypes.blocks.terms import Array

# F16's smallest normal value. Below it a 16-bit scale loses precision, and common floors lie.
_SMALL = 2.0**-14
_ZERO_OVER_ZERO = Cause("zero-over-zero", "a scale of zero gives 0/0")


def zeros_cause(domain: Domain, values: Values, decoded: Values) -> Cause | None:
    is_empty = domain.reach(values) == 0
    if np.array_equal(np.isnan(decoded), is_empty):
        return _ZERO_OVER_ZERO
    sizes = np.abs(decoded[is_empty])
    if sizes.min() == sizes.max() < _SMALL:
        text = "zeros decode to one small value, as with a floor under the scale, which floor= declares"
        return Cause("zeros-lifted", text)
    return None


def finite_cause(domain: Domain, values: Values, decoded: Values) -> Cause | None:
    """One limit must part the values that stay finite from those that do not."""
    lost, reach = ~np.isfinite(decoded), domain.reach(values)
    if np.isnan(decoded[lost]).all() and reach[lost].max() < reach[~lost].min(initial=_SMALL):
        return _ZERO_OVER_ZERO
    # Either the value overflows, or its block's scale does.
    if any(sizes[lost].min() > sizes[~lost].max(initial=1) for sizes in (np.abs(values), reach)):
        return Cause("overflow", "an overflow; finite_range= declares a limit")
    return None


def bound_cause(domain: Domain, values: Values, decoded: Values, places: Array) -> Cause | None:
    """`places` are those of the values that are off by more than the bound."""
    if not np.isfinite(decoded).all():
        return None if np.isfinite(decoded[places]).any() else finite_cause(domain, values, decoded)
    wrong = np.zeros(values.size, bool)
    wrong[places] = True
    claims, errors = domain.claims, np.abs(decoded.astype(np.float64) - values)
    is_peak = (np.abs(values) == domain.reach(values)) & (values != 0)
    if _wraps(values, decoded, wrong, is_peak):
        return Cause(
            "peak-wraps", "a block's largest value changes sign, as when the largest code wraps round"
        )
    if claims.bound_kind != "absolute" and _fits_a_floor(domain, values, errors, wrong):
        text = "small values lose precision, as under a clamped or 16-bit scale; floor= declares that"
        return Cause("small-values-imprecise", text)
    # Cutting, and a slightly wrong scale, at most double the error of rounding.
    is_near = (errors <= 2 * domain.allowed_error(values))[wrong].all()
    if is_near and claims.bound_kind == "block" and claims.block != 1 and np.array_equal(wrong, is_peak):
        text = "even the block's largest value moves: the scale is imprecise, or codes are cut toward zero"
        return Cause("peak-moves", text)
    if is_near and (np.abs(decoded) <= np.abs(values) * (1 + ROUNDING)).all():
        return worded(TRUNCATED, "values are cut toward zero and not rounded, or the bound is too small")
    whole = values.size - values.size % (claims.block or 1)
    if places[0] >= whole > 0 and values[:whole].any():
        return Cause("short-last-block", "only the short last block is wrong, as under the wrong scale")
    return all_blank(decoded)


def _wraps(values: Values, decoded: Values, wrong: Array, is_peak: Array) -> bool:
    """The peaks of one sign, and nothing else, come back with the other."""
    sign = np.sign(values[wrong][0])
    return np.array_equal(wrong, is_peak & (np.sign(values) == sign)) and (decoded[wrong] * sign < 0).all()


def _fits_a_floor(domain: Domain, values: Values, errors: Array, wrong: Array) -> bool:
    return bool((errors <= replace(domain, floor=_SMALL).allowed_error(values))[wrong].all())
