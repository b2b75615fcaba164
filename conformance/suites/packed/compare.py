"""Comparing a subject's weight with the reference's."""

from dataclasses import dataclass, replace
from math import prod

import numpy as np

from tensorproof.conformance.compare.symptoms import NEAR, joined, value_symptom
from tensorproof.conformance.compare.tensors import values_in
from tensorproof.conformance.compare.tolerances import equal
from tensorproof.conformance.compare.values import show
from tensorproof.conformance.core.results import PASSED, Cause, Finding, Outcome
from tensorproof.conformance.suites.packed.causes import PADDING_KEPT, TRANSPOSED, Unpacked, cause_of
from tensorproof.conformance.suites.packed.rules import Rule, disputed, rounding_size, rules_for
from tensorproof.reference.declares import Declares
from tensorproof.reference.dtypes.blocks.terms import Array
from tensorproof.reference.dtypes.plain import rounded
from tensorproof.reference.dtypes.table import DTYPES
from tensorproof.reference.packed.layer import Layer
from tensorproof.reference.tensors import Tensor
from tensorproof.reference.text import brief

INEXACT = "inexact_share"
_SLIGHT = "the layout is right, but the arithmetic is less precise than the scheme's, or in another order"


@dataclass(frozen=True)
class Compared:
    """`values` are the subject's, if they have the right shape. `first` is the first wrong element."""

    finding: Finding
    values: Array | None = None
    first: tuple[int, ...] | None = None


@dataclass
class _Tally:
    """`first` is an expert, an output and an input."""

    count: int = 0
    first: tuple[int, int, int] = (0, 0, 0)

    def add(self, where: Array, expert: int, rows: range) -> None:
        if not self.count and where.any():
            row, column = divmod(int(where.argmax()), where.shape[1])
            self.first = (expert, rows.start + row, column)
        self.count += int(np.count_nonzero(where))


def compare(layer: Layer, result: Tensor, declares: Declares, origin: tuple[int, ...] = ()) -> Compared:
    """`origin` is where the layer starts in the whole that it was cut from."""
    if misfit := _misfit(layer, result, declares):
        return Compared(misfit)
    got = rounded(values_in(result), "F32").reshape(-1, *layer.shape[-2:])
    tried = []
    for rule in rules_for(layer, result.dtype, declares):
        tried.append((rule, *_count(layer, got, rule)))
        if not tried[-1][1].count:
            break
    rule, wrong, contested, inexact = min(tried, key=lambda it: it[1].count)
    values, size = got.reshape(layer.shape), prod(layer.shape)
    if not (tally := wrong if wrong.count else contested).count:
        note = f"{inexact.count:,} of {size:,} elements are within the rule, but not exact"
        inexactly = Finding(Outcome.PASS, note, measurements={INEXACT: inexact.count / size})
        return Compared(inexactly if inexact.count else PASSED, values)
    expert, row, column = tally.first
    want = rule.round(layer.factors(expert, range(row, row + 1)).values())[0, column]
    first = tally.first[-len(layer.shape) :]
    place = np.add(first, origin or 0).tolist()
    finding = Finding(
        Outcome.WRONG_VALUE if wrong.count else Outcome.ADVISORY,
        f"{tally.count:,} of {size:,} elements differ"
        + ("" if wrong.count else " where sound readers disagree"),
        {"first": f"element {place}: want {show(want)}, got {show(got[tally.first])}"},
    )
    is_disputed = not wrong.count
    where, symptom = _differences(layer, got, rule, is_disputed)
    cause = cause_of(
        Unpacked(layer=layer, declares=declares, rule=rule, got=got, wrong=where, is_disputed=is_disputed)
    )
    finding = replace(finding, symptom=symptom).because(cause)
    return Compared(finding.adding(note=_SLIGHT if symptom == NEAR and not cause else ""), values, first)


def _differences(layer: Layer, got: Array, rule: Rule, is_disputed: bool) -> tuple[Array, str]:
    """The wrong elements, or else the disputed ones that differ, and their symptom."""
    where, symptom = np.empty(got.shape, bool), ""
    for expert, rows in layer.strips():
        factors, values = layer.factors(expert, rows), got[expert, rows.start : rows.stop]
        differs = ~rule.accepts(factors, values) & (disputed(layer, factors) == is_disputed)
        where[expert, rows.start : rows.stop] = differs
        if differs.any():
            want, size = factors.values()[differs], rounding_size(factors)[differs]
            symptom = joined(symptom, value_symptom(want, values[differs], size))
    return where, symptom


def _count(layer: Layer, got: Array, rule: Rule) -> tuple[_Tally, _Tally, _Tally]:
    wrong, contested, inexact = _Tally(), _Tally(), _Tally()
    for expert, rows in layer.strips():
        factors, values = layer.factors(expert, rows), got[expert, rows.start : rows.stop]
        if (differs := ~equal(rule.round(factors.values()), values)).any():
            outside, is_open = ~rule.accepts(factors, values), disputed(layer, factors)
            wrong.add(outside & ~is_open, expert, rows)
            contested.add(outside & is_open, expert, rows)
            inexact.add(differs & ~outside, expert, rows)
    return wrong, contested, inexact


def _misfit(layer: Layer, result: Tensor, declares: Declares) -> Finding | None:
    dtype, shape = DTYPES.get(result.dtype), tuple(result.shape)
    if dtype is None or dtype.kind != "float" or dtype.bits < 16:
        headline = f"the result is {brief(result.dtype)}, not decoded floats"
        return Finding(Outcome.WRONG_VALUE, headline, symptom="dtype")
    is_whole = len(result.data) == dtype.stored_bytes(shape)
    if shape != layer.shape:
        headline = f"the result has shape {brief(list(shape))}, not {list(layer.shape)}"
        finding = Finding(Outcome.WRONG_VALUE, headline, symptom="shape")
        return finding.because(_shape_cause(layer, result, declares) if is_whole else None)
    if not is_whole:
        headline = f"the result has {len(result.data):,} bytes, which do not fit its shape"
        return Finding(Outcome.WRONG_VALUE, headline, symptom="size")
    return None


def _shape_cause(layer: Layer, result: Tensor, declares: Declares) -> Cause | None:
    """A change of shape is the cause if undoing it gives the right weight."""
    if len(result.shape) != len(layer.shape) or not all(result.shape):
        return None
    got = rounded(values_in(result), "F32").reshape(result.shape)
    for cause, mended in (
        (TRANSPOSED, got.swapaxes(-1, -2)),
        (PADDING_KEPT, got[tuple(map(slice, layer.shape))]),
    ):
        if mended.shape != layer.shape:
            continue
        values = mended.reshape(-1, *layer.shape[-2:])
        if any(not _count(layer, values, rule)[0].count for rule in rules_for(layer, result.dtype, declares)):
            return cause
    return None
