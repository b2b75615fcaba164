"""The causes that a declaration of precision would lift, for block types, plain dtypes and packed layers."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from tensorproof.conformance.compare.tolerances import equal
from tensorproof.conformance.core.results import Cause
from tensorproof.reference.declares import Declares
from tensorproof.reference.dtypes.blocks.terms import Array
from tensorproof.reference.dtypes.plain import rounded
from tensorproof.reference.dtypes.table import DTYPES

ZERO_POINT_FORM = "zero_point_form=True"
# Each as it is spelled and as fields, from the most modest on. It goes on top of what is declared already.
CANDIDATES: dict[str, dict[str, Any]] = {
    ZERO_POINT_FORM: {"zero_point_form": True},
    'outputs=["F16"]': {"outputs": ["F16"]},
    'outputs=["BF16"]': {"outputs": ["BF16"]},
    'compute="F16"': {"compute": "F16"},
    'compute="F16", zero_point_form=True': {"compute": "F16", "zero_point_form": True},
    'compute="BF16"': {"compute": "BF16"},
    'compute="BF16", zero_point_form=True': {"compute": "BF16", "zero_point_form": True},
}


def declaring(declares: Declares, candidate: str) -> Declares:
    return replace(declares, **CANDIDATES[candidate])


def sufficient(declares: Declares, is_right: Callable[[Declares], bool]) -> tuple[str, ...]:
    """Every candidate under which the result is right."""
    return tuple(candidate for candidate in CANDIDATES if is_right(declaring(declares, candidate)))


def arithmetic_candidates(half: str) -> list[str]:
    return [candidate for candidate, fields in CANDIDATES.items() if fields.get("compute") == half]


def rounded_result(half: str) -> Cause:
    return _undeclared(half, f"the values were rounded to {half}; declare outputs=[{half!r}]")


def rounded_scales(half: str) -> Cause:
    return _undeclared(half, f"the scales were rounded to {half}; if that is meant, declare compute={half!r}")


def half_arithmetic(candidate: str) -> Cause:
    spelled = candidate.replace('"', "'")
    text = f"half arithmetic that was not declared: the errors fit the bound for {spelled}"
    return _undeclared(CANDIDATES[candidate]["compute"], text)


def rewritten_arithmetic() -> Cause:
    text = f"rewritten arithmetic that was not declared: the values are those of {ZERO_POINT_FORM}"
    return Cause("undeclared-zero-point-form", text)


def _undeclared(half: str, text: str) -> Cause:
    return Cause(f"undeclared-{half.lower()}", text)


def halves_holding(values: Array) -> list[str]:
    """The half types in which these values may have been computed, the likelier first.

    Small errors alone do not show half arithmetic, since its bound holds any slight fault. F16 holds most
    results of BF16 arithmetic, but BF16 few of F16's.
    """
    return [half for half in ("BF16", "F16") if equal(rounded(values, half), values).all()]


def truncated(values: Array, dtype: str) -> Array:
    """Float32 values, cut toward zero to the precision of a float dtype."""
    floats = DTYPES[dtype].floats
    assert floats
    with np.errstate(all="ignore"):
        exponents = np.maximum(np.frexp(values)[1] - 1, 1 - floats.bias)
        step = np.ldexp(1.0, exponents - floats.fraction_bits)
        return rounded(np.trunc(values / step) * step, dtype)
