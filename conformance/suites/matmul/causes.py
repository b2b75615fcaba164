"""Why one call's result is wrong. A cause is given only if it predicts the wrong outputs."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tensorproof.conformance.compare.causes.undeclared import truncated
from tensorproof.conformance.compare.tolerances import LARGEST
from tensorproof.conformance.compare.values import BlockComparison
from tensorproof.conformance.core.results import Cause
from tensorproof.conformance.suites.matmul.bounds import group_peaks
from tensorproof.conformance.suites.matmul.narrowing import spans
from tensorproof.conformance.suites.matmul.products import Multiplier, Product
from tensorproof.conformance.suites.packed.compare import compare
from tensorproof.generators.matmul.probes import Sample
from tensorproof.reference.declares import Declares
from tensorproof.reference.dtypes.blocks.terms import Array
from tensorproof.reference.dtypes.plain import rounded
from tensorproof.reference.packed.arrays import as_tensor
from tensorproof.reference.products.weights import STRIP_ELEMENTS, BlockWeights, PackedWeights, times

# Fewer wrong outputs fit some guess by chance.
_LEAST_EVIDENCE = 4
# So many wrong outputs choose among the stretches of inputs, and all the others must then agree.
_WITNESSES = 16
_MOST_BOUNDARIES = 1024
# These causes speak of a decoder's output array.
_ABOUT_BUFFERS = ("all-zero", "all-nan", "lost-tail")


def cause_of(product: Product) -> Cause | None:
    guesses = (_zero_scale, _cut_result, _misread_activations, _other_expert, _other_row, _stretch, _factor)
    return next(filter(None, (guess(product) for guess in guesses)), None)


def range_cause(product: Product) -> Cause | None:
    """What may also come of a half type that was not declared."""
    return _zeros(product) or _unscaled_overflow(product)


def clamp(product: Product) -> Cause | None:
    limit, exact = np.abs(product.got).max(), product.expected.exact
    beyond = product.wrong & (np.abs(exact) > 1.25 * limit)
    if not limit or not beyond.any():
        return None
    # A partial sum that was clamped may end anywhere, so a known limit need only show in the largest sum.
    largest, is_at_limit = np.abs(exact[beyond]).max(), np.abs(product.got) == limit
    if limit == LARGEST["F16"]:
        is_clamped = is_at_limit[np.abs(exact) == largest].all()
    else:
        is_clamped = len(np.unique(exact[beyond])) >= _LEAST_EVIDENCE and is_at_limit[beyond].all()
    if not is_clamped:
        return None
    return Cause(
        "clamped", f"the result is clamped at {limit:,.6g}: a sum of {largest:,.0f} comes out as that"
    )


def _predicts(product: Product, matches: Array) -> bool:
    """Whether a guess holds wherever a wrong row meets a wrong output, the right ones there included."""
    region = product.wrong.any(axis=1, keepdims=True) & product.wrong.any(axis=0) & product.is_judged
    return bool(matches[region].all())


def _zeros(product: Product) -> Cause | None:
    if not _predicts(product, product.got == 0):
        return None
    return Cause("outputs-zero", "the wrong outputs are all 0: they are never computed, or they underflow")


def _zero_scale(product: Product) -> Cause | None:
    x, group = product.sample.x, product.arithmetic.group or product.sample.x.shape[1]
    has_zero_group = (group_peaks(np.abs(x), group) == 0).any(axis=1, keepdims=True)
    if not (np.isnan(product.got) == product.wrong).all() or (product.wrong != has_zero_group).any():
        return None
    return Cause(
        "zero-activations", "a row is NaN if a group of its activations is all zeros: 0 is divided by 0"
    )


def _unscaled_overflow(product: Product) -> Cause | None:
    """For weights with one scale a row."""
    sample = product.sample
    if sample.experts is not None or not np.isinf(product.got[product.wrong]).all():
        return None
    sums = np.hstack([times(sample.x, strip.codes) for _, strip in sample.weights.strips()])
    if (np.isinf(rounded(sums, "F16")) != np.isinf(product.got)).any():
        return None
    return Cause(
        "unscaled-overflow", "the sum of the codes is rounded to F16 before it is scaled, and overflows"
    )


def _cut_result(product: Product) -> Cause | None:
    through, is_exact = product.through, product.expected.error == 0
    if through == "F32" or (product.wrong & is_exact).sum() < _LEAST_EVIDENCE:
        return None
    if not (product.got == truncated(product.expected.exact, through))[is_exact & product.is_judged].all():
        return None
    return Cause("truncated-result", f"the sum is cut toward zero to {through}, not rounded to nearest")


def _misread_activations(product: Product) -> Cause | None:
    x, arithmetic = product.sample.x, product.arithmetic
    if not arithmetic.group:
        return None
    scales = group_peaks(np.abs(x), arithmetic.group) / arithmetic.peak
    codes = x / np.where(scales > 0, scales, 1)
    cut = "the activations are rounded {}, not to the nearest code"
    for cause, guess in (
        (Cause("truncated-activations", cut.format("toward zero")), np.trunc(codes) * scales),
        (Cause("truncated-activations", cut.format("down")), np.floor(codes) * scales),
        (Cause("first-row-scale", "other rows take the activation scales of row 0"), codes * scales[:1]),
        (
            Cause("first-group-scale", "a row's groups all take its first activation scale"),
            codes * scales[:, :1],
        ),
    ):
        if product.wrong.sum() >= _LEAST_EVIDENCE and _predicts(product, product.matches(guess)):
            return cause
    return None


def _other_expert(product: Product) -> Cause | None:
    sample = product.sample
    if sample.experts is None or product.wrong.sum() < _LEAST_EVIDENCE:
        return None
    rows = np.flatnonzero(product.wrong.any(axis=1))
    # These are the experts that a wrong index comes to: another row's, a near one, or what a byte keeps.
    own, count = int(sample.experts[rows[0]]), sample.weights.shape[0]
    others = {0, own - 1, own + 1, own % 256, own % 128, *sample.experts.tolist()} & set(range(count))
    for other in sorted(others - {own}):
        if product.matches(sample.x, np.full_like(sample.experts, other))[rows[0]].all():
            return Cause("wrong-expert", f"row {rows[0]} is multiplied by expert {other}, not by {own}")
    return None


def _other_row(product: Product) -> Cause | None:
    rows, expected = np.flatnonzero(product.wrong.any(axis=1)), product.expected
    if product.wrong[rows].sum(axis=1).min() < _LEAST_EVIDENCE:
        return None
    origins = []
    for row in rows:
        is_alike = expected.matches(np.broadcast_to(product.got[row], product.got.shape), product.through)
        if not (found := is_alike.all(axis=1)).any():
            return None
        origins.append(int(found.argmax()))
    return Cause("rows-mixed", f"row {rows[0]} holds the result of row {origins[0]}")


def _factor(product: Product) -> Cause | None:
    exact, place = product.expected.exact, product.wrong & (product.expected.exact != 0)
    if place.sum() < _LEAST_EVIDENCE:
        return None
    factor = float(np.median(product.got[place] / exact[place]))
    scaled = replace(product.expected, exact=exact * factor, error=product.expected.error * abs(factor))
    # A factor near 1 is more likely a rounding.
    if not (factor and 2**-6 < abs(factor - 1) < np.inf) or not _predicts(
        product, scaled.matches(product.got, product.through)
    ):
        return None
    return Cause("scaled-result", f"the wrong outputs are {factor:.6g} times the right ones")


def _stretch(product: Product) -> Cause | None:
    """Some consecutive inputs are left out of the sum, or taken twice."""
    x, inputs = product.sample.x, product.sample.x.shape[1]
    # Outputs of 0 are more simply not computed at all.
    if product.wrong.sum() < _LEAST_EVIDENCE or not product.got[product.wrong].any():
        return None
    for start, stop, count in _stretches(product):
        guess = x.copy()
        guess[:, start:stop] *= count
        if not _predicts(product, product.matches(guess)):
            continue
        # Of a sparse row, only the columns that are lit say anything.
        lit = start + np.flatnonzero(x[product.wrong.any(axis=1), start:stop].any(axis=0))
        start, stop = int(lit[0]), int(lit[-1]) + 1
        where = f"inputs {spans(range(start, stop))} of {inputs:,}"
        if count:
            return Cause("inputs-twice", f"{where} are summed twice")
        if stop == inputs and len(lit) == stop - start:
            return Cause("lost-tail", f"a lost tail: {where} are left out of the sum")
        return Cause("lost-inputs", f"{where} are left out of the sum")
    return None


def _stretches(product: Product) -> Iterator[tuple[int, int, int]]:
    """Those that would explain a few of the wrong outputs: tails first, and the roundest bounds of each."""
    sample, expected, inputs = product.sample, product.expected, product.sample.x.shape[1]
    places = np.argwhere(product.wrong)
    rows, outputs = places[np.linspace(0, len(places) - 1, _WITNESSES).astype(int)].T
    experts = np.zeros_like(rows) if sample.experts is None else sample.experts[rows]
    weights = [
        sample.weights.strip(it, range(n, n + 1)).values[0] for it, n in zip(experts, outputs, strict=True)
    ]
    sums = np.pad(np.cumsum(sample.x[rows] * np.array(weights), axis=1), ((0, 0), (1, 0)))
    excess = (product.got - expected.exact)[rows, outputs]
    allowed = expected.allowed(product.through)[rows, outputs] + np.abs(excess) * 2**-8 * (
        product.through != "F32"
    )
    step = max(16, 2 ** int(np.log2(max(inputs / _MOST_BOUNDARIES, 1))))
    bounds = np.unique([*range(0, inputs, step), inputs])
    lower, upper = np.triu_indices(len(bounds), 1)
    for count in (0, 2):
        for starts, stops in (
            (np.arange(1, inputs), np.full(inputs - 1, inputs)),
            (bounds[lower], bounds[upper]),
        ):
            for own, wanted, slack in zip(sums, excess, allowed, strict=True):
                fits = np.abs((count - 1) * (own[stops] - own[starts]) - wanted) <= slack
                starts, stops = starts[fits], stops[fits]
            if len(starts):
                roundest = np.lexsort(
                    (stops - starts, -((starts | stops) & -(starts | stops)), -(starts & -starts))
                )
                yield int(starts[roundest[0]]), int(stops[roundest[0]]), count


def misread_weights(multiplier: Multiplier, product: Product) -> Cause | None:
    """Read every weight back through the kernel. If those explain the result, ask why they are wrong."""
    sample, arithmetic = product.sample, product.arithmetic
    weights, inputs = sample.weights, sample.x.shape[1]
    calls = -(-inputs // sample.batch)
    is_cheap = (
        calls <= multiplier.most_calls**2 and max(inputs, weights.shape[-2]) * inputs <= 2 * STRIP_ELEMENTS
    )
    if sample.experts is not None or not is_cheap:
        return None
    identity = np.eye(calls * sample.batch, inputs, dtype=np.float32) * arithmetic.peak
    reply = multiplier.multiply(Sample(weights, identity, sample.batch), arithmetic)
    if not isinstance(reply, Product) or reply.is_right:
        return None
    # Rounding errors of the product are not the decoder's.
    read = np.where(reply.wrong, reply.got, reply.expected.exact)[:inputs].T / arithmetic.peak
    predicted = replace(product.expected, exact=times(sample.x, read))
    if not predicted.matches(product.got, product.through)[product.is_judged].all():
        return None
    if isinstance(weights, BlockWeights):
        comparison = BlockComparison(weights.dtype, "F32", Declares())
        comparison.add(weights.data, read.astype(np.float32))
        cause = comparison.finding().cause
    else:
        assert isinstance(weights, PackedWeights)
        cause = compare(weights.layer, as_tensor(read.astype(np.float32)), Declares()).finding.cause
    # A decoder's declarations are not those that a product needs.
    return None if cause is None or cause.declarations or cause.id in _ABOUT_BUFFERS else cause
