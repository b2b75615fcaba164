"""Saying why a weight is wrong."""

from dataclasses import replace
from math import prod

import numpy as np

from tensorproof.conformance.decoding.policy import equal
from tensorproof.conformance.decoding.tails import lost_tail
from tensorproof.conformance.packed.rules import Rule, ulp
from tensorproof.conformance.packed.siblings import siblings
from tensorproof.reference.blocks.terms import Array
from tensorproof.reference.packed.layer import Factors, Layer
from tensorproof.reference.plain import rounded

# The rows around the first wrong element are tried, up to about so many elements.
_WINDOW = 2**17


def shape_cause(want: tuple[int, ...], got: tuple[int, ...]) -> str:
    if got == (*want[:-2], want[-1], want[-2]):
        return "it is transposed: the result is [outputs, inputs], however the tensors are stored"
    if len(got) == len(want) and prod(got) > prod(want) and all(map(int.__ge__, got, want)):
        return "padding was kept, or a side was taken from the words or the scales"
    return ""


def cause_of(layer: Layer, got: Array, expert: int, row: int, rule: Rule) -> str:
    """`got` has the values of one expert, which are first wrong in this row."""
    height = max(_WINDOW // layer.shape[-1] // 32, 1) * 32
    rows = range(start := row // height * height, min(start + height, len(got)))
    factors, values = layer.factors(expert, rows), got[rows.start : rows.stop]
    with np.errstate(all="ignore"):
        if _is_near(factors, values, rule):
            return _rounding_cause(factors, values, rule)
        for convention, variant in siblings(layer, factors, expert, rows):
            if _is_near(variant, values, rule):
                return f"the output matches {convention}"
        if got.shape[0] == got.shape[1] and _is_near(factors, got.T[rows.start : rows.stop], rule):
            return "the output matches the transpose"
        return lost_tail(values, ~rule.accepts(factors, values), blank_only=True) or _rounding_cause(
            factors, values, rule
        )


def _size(factors: Factors) -> Array:
    """What a rounding error is a share of."""
    return np.asarray(np.abs(factors.values()) + (0 if factors.bias is None else np.abs(factors.bias)))


def _is_near(factors: Factors, got: Array, rule: Rule) -> bool:
    """Looser than any rule, since a subject under another convention rounds in its own way."""
    want = factors.values()
    types = {rule.through, rule.returned, "F32" if factors.bias is None else factors.bias_type}
    slack = 4 * np.max([ulp(_size(factors), dtype) for dtype in types], axis=0)
    return bool((equal(rule.round(want), got) | (np.abs(got - want) <= slack)).all())


def _rounding_cause(factors: Factors, got: Array, rule: Rule) -> str:
    want = factors.values()
    for dtype in [it for it in ("BF16", "F16") if it != rule.returned]:
        if equal(rounded(want, dtype), got).all():
            return f"the values were rounded to {dtype}; if that is meant, declare outputs=[{dtype!r}]"
        coarse = replace(factors, scale=rounded(factors.whole_scale(), dtype), global_scale=None)
        if equal(rule.round(coarse.values()), got).all():
            return f"the scales were rounded to {dtype}; if that is meant, declare compute={dtype!r}"
    if not (equal(want, got) | (np.abs(got - want) <= 4 * ulp(_size(factors), "BF16"))).all():
        return ""
    if not (np.abs(got) > np.abs(want)).any():
        return "the values were cut off towards zero, not rounded to nearest"
    return "the layout is right, but the arithmetic is less precise than the scheme's, or in another order"
