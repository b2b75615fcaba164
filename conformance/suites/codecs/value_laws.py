"""The laws that one round trip can show. Each takes the domain, the input and its decode."""

from collections.abc import Callable

import numpy as np

from tensorproof.conformance.compare.symptoms import NOT_FINITE, value_symptom
from tensorproof.conformance.core.results import PASSED, Finding, Outcome
from tensorproof.conformance.suites.codecs.causes import bound_cause, finite_cause, zeros_cause
from tensorproof.conformance.suites.codecs.domain import Domain
from tensorproof.reference.codecs.states import Values
from tensorproof.reference.dtypes.blocks.terms import Array

ValueLaw = Callable[[Domain, Values, Values], Finding]
_SIGNIFICANT = 2.0**-20
_HOW_TO_DECLARE_BLOCKS = (
    "if the codec has a scale for each block, block= declares their size,"
    " and tensor_scale=True a scale above them"
)


def number(value: float) -> str:
    """The shortest decimal that gives this float32."""
    return str(np.float32(value)).removesuffix(".0")


def breach(
    headline: str, places: Array, given: Values, got: Values, verb: str = "became", *, symptom: str = ""
) -> Finding:
    """A pass if there are no places. Otherwise the first is shown, with its bits."""
    if not places.size:
        return PASSED
    first = int(places[0])
    old, new = (f"{number(it[first])} (0x{int(it.view(np.uint32)[first]):08x})" for it in (given, got))
    evidence = {"first": f"element {first:,}: {old} {verb} {new}"}
    headline = f"{places.size:,} of {given.size:,} values {headline}"
    symptom = symptom or value_symptom(given[places], got[places])
    return Finding(Outcome.WRONG_VALUE, headline, evidence, symptom=symptom)


def zeros(domain: Domain, values: Values, decoded: Values) -> Finding:
    places = np.flatnonzero((domain.reach(values) == 0) & ~(np.abs(decoded) <= domain.zero_floor(values)))
    finding = breach("in blocks of zeros do not decode to zero", places, values, decoded, symptom="zeros")
    return finding.because(zeros_cause(domain, values, decoded)) if places.size else finding


def finite(domain: Domain, values: Values, decoded: Values) -> Finding:
    places = np.flatnonzero(~np.isfinite(decoded))
    finding = breach("are no longer finite", places, values, decoded, symptom=NOT_FINITE)
    return finding.because(finite_cause(domain, values, decoded)) if places.size else finding


def bound(domain: Domain, values: Values, decoded: Values) -> Finding:
    if domain.claims.bound is None:
        return PASSED
    with np.errstate(invalid="ignore"):
        errors, allowed = np.abs(decoded.astype(np.float64) - values), domain.allowed_error(values)
    places = np.flatnonzero((domain.reach(values) > 0) & ~(errors <= allowed))
    finding = breach("are off by more than the bound", places, values, decoded, symptom="bound")
    if not places.size:
        return finding
    error, most = errors[places[0]], allowed[places[0]]
    declared = f"bound={domain.claims.bound:.6g}, bound_kind={domain.claims.bound_kind!r}"
    finding = finding.adding(error=f"{error:.6g}, where {declared} allows {most:.6g}")
    return finding.because(bound_cause(domain, values, decoded, places))


def sign(domain: Domain, values: Values, decoded: Values) -> Finding:
    matters = np.abs(values) >= _SIGNIFICANT * domain.reach(values)
    matters &= domain.basis(values) >= domain.floor_in(values)
    places = np.flatnonzero(matters & (np.sign(values) * np.sign(decoded) < 0))
    return breach("changed their sign", places, values, decoded, symptom="sign")


def order(domain: Domain, values: Values, decoded: Values) -> Finding:
    block = domain.claims.block
    blocks = np.arange(values.size) // (block if block and block > 1 else max(values.size, 1))
    # Equal values may decode apart, so they are put in the order of their decodes.
    ranked = np.lexsort((decoded, values, blocks))
    is_lower = (decoded[ranked[1:]] < decoded[ranked[:-1]]) & (np.diff(blocks[ranked]) == 0)
    # Far under a tensor-wide scale, a block's own may come back negative.
    is_lower &= domain.reach(values)[ranked[1:]] >= domain.tensor_floor_in(values)
    falls = np.flatnonzero(is_lower)
    finding = breach(
        "decode above a larger value of their block", ranked[falls], values, decoded, symptom="order"
    )
    if not falls.size:
        return finding
    larger = ranked[falls[0] + 1]
    return finding.adding(
        but=f"element {larger:,}: {number(values[larger])} became {number(decoded[larger])}",
        note="" if block else _HOW_TO_DECLARE_BLOCKS,
    )
