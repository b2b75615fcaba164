"""The finding on the blocks that `quantize` stored."""

from functools import partial

import numpy as np

from tensorproof.conformance.compare.causes.block_causes import scale_values
from tensorproof.conformance.compare.causes.block_guesses import part_of
from tensorproof.conformance.compare.quantized.laws import LEAST_UNDER_E4M3, ORDINARY_PEAK, Trial
from tensorproof.conformance.compare.quantized.verdict import judge_quantized
from tensorproof.conformance.compare.tolerances import values_of
from tensorproof.conformance.core.results import Finding, Outcome
from tensorproof.conformance.suites.decode.differences import difference
from tensorproof.conformance.suites.decode.quantizers.figures import figure_of, step_of
from tensorproof.conformance.suites.decode.quantizers.layouts import layout_cause
from tensorproof.conformance.suites.decode.quantizers.reading import levels_of, stored_blocks
from tensorproof.generators.decode.samples import QuantizeCase
from tensorproof.reference.declares import Declares, declared_for
from tensorproof.reference.dtypes.blocks.terms import Array, Fields, Terms, terms_of
from tensorproof.reference.dtypes.records import DType


@np.errstate(all="ignore")
def judge_blocks(case: QuantizeCase, rows: Array, data: Array, declares: Declares) -> Finding:
    dtype = case.dtype
    weights, blocks = rows.reshape(-1, dtype.elements), data.reshape(-1, dtype.bits // 8)
    terms = terms_of(dtype, blocks)

    def trial_under(declares: Declares) -> Trial:
        return _trial(case, weights, terms, declares, levels_of(dtype))

    def read(other: Terms, known: Array) -> Trial:
        # A faulty decoder may have other levels, and those that occur must do.
        seen, own = np.unique(other.codes).astype(np.float64), levels_of(dtype)
        levels = own if own is None or len(seen) < 2 else seen
        return _trial(case, weights[known], part_of(other, known), declares, levels)

    explain = partial(layout_cause, dtype, blocks, rows.shape[1] // dtype.elements, read)
    trial = trial_under(declares)
    if broken := _scales_not_finite(dtype, blocks):
        return broken.because(explain(trial))
    if small := _judge_small_blocks(weights, values_of(terms)):
        return small
    finding = judge_quantized(trial, trial_under, declares, explain, names_rule=case.twin is None)
    return finding if finding.outcome.fails() else _wrong_sums(dtype, blocks, weights, terms) or finding


def _trial(
    case: QuantizeCase, weights: Array, terms: Terms, declares: Declares, levels: Array | None
) -> Trial:
    dtype = case.dtype
    stored = stored_blocks(dtype, terms, weights, declared_for(declares, "compute", dtype.name), levels)
    # The scales of groups are small multiples of their block's, so that its peak limits them all.
    is_nested = terms.group_scales is not None
    block_peaks = np.broadcast_to(np.abs(stored.weights).max(axis=1, keepdims=True), weights.shape)
    return Trial(
        stored=stored,
        figure=figure_of(dtype, case.demand),
        reach=block_peaks if is_nested else stored.peaks,
        step=step_of(dtype, stored),
        least_reach=LEAST_UNDER_E4M3 * (dtype.scales[0].dtype == "F8_E4M3"),
        compensates_error=declared_for(declares, "compensates_error", dtype.name),
        place=partial(_place, dtype.elements),
    )


def _place(elements: int, at: int) -> str:
    return f"element {at} (block {at // elements}, place {at % elements})"


def _scales_not_finite(dtype: DType, blocks: Array) -> Finding | None:
    for scale in dtype.scales:
        scales = scale_values(blocks, scale)
        if (bad := ~np.isfinite(scales)).any():
            first = f"block {bad.argmax()}: {scale.field} is {scales[bad.argmax()]!s}"
            return Finding(
                Outcome.WRONG_VALUE,
                f"{bad.sum():,} of {len(bad):,} blocks have a scale that is not finite",
                {"first": first},
                symptom="scales-not-finite",
            )
    return None


def _judge_small_blocks(weights: Array, got: Array) -> Finding | None:
    peaks = np.repeat(np.abs(weights).max(axis=1), weights.shape[1])
    weights, got = weights.ravel(), got.ravel()
    if (revived := (peaks == 0) & (got != 0)).any():
        return difference(weights, np.zeros_like(got), got, revived, ": a block of zeros must stay zero")
    if (blown := (peaks < ORDINARY_PEAK) & ~(np.abs(got) <= 16 * peaks + 1e-3)).any():
        return difference(weights, np.zeros_like(got), got, blown, ": a tiny block must stay small")
    return None


def _wrong_sums(dtype: DType, blocks: Array, weights: Array, terms: Terms) -> Finding | None:
    """Decoders pass over these fields, but dot products rely on them."""
    fields, names = Fields(dtype, blocks), {field.name for field in dtype.layout}
    if "cached_sums" in names:
        got = fields.cached_sums
        want = terms.codes.reshape(*got.shape, -1).sum(axis=2)
        # ggml leaves those of a zero block unwritten, as its scale cancels them.
        wrong = (got != want) & (terms.scale != 0)
    elif "cached_sum" in names:
        got, values = fields.cached_sum, values_of(terms, np.float64)
        want = values.sum(axis=1, keepdims=True)
        # ggml's CPU code sums the stored values, and its CUDA code the weights. The scale may be unrounded.
        sums = np.hstack([want, weights.sum(axis=1, keepdims=True)])
        slack = 2.0**-9 * np.abs(values).sum(axis=1, keepdims=True) + 127 * dtype.elements * 2.0**-24
        wrong = (np.abs(got - sums) > slack).all(axis=1, keepdims=True)
    else:
        return None
    if not wrong.any():
        return None
    first = f"block {wrong.any(axis=1).argmax()}: want {want[wrong][0]:.6g}, got {got[wrong][0]:.6g}"
    headline = f"{wrong.sum():,} of {wrong.size:,} cached sums are wrong, on which dot products rely"
    return Finding(Outcome.WRONG_VALUE, headline, {"first": first}, symptom="cached-sums")
