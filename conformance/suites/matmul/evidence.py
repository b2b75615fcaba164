"""Whether a kernel really has the arithmetic that a declaration would claim.

A lax declaration lets many faults pass, so passing under one is no reason to advise it. Each part of a line
needs a sign that only such arithmetic leaves.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from itertools import product as combinations

import numpy as np

from tensorproof.conformance.compare.causes.undeclared import truncated
from tensorproof.conformance.suites.matmul.products import Multiplier, Product
from tensorproof.generators.matmul.probes import Kind, Probe
from tensorproof.reference.declares import HALVES
from tensorproof.reference.dtypes.blocks.terms import Array
from tensorproof.reference.dtypes.plain import rounded, roundoff
from tensorproof.reference.products.arithmetic import Arithmetic
from tensorproof.reference.products.weights import Strip

# Two calls of a kernel that sums with atomics may differ here and there.
_MOSTLY = 0.95
# A few roundings in float32.
_NOISE = 2.0**-20


class Witness:
    """Tries one kernel at the shape of `home`, and remembers what it saw."""

    def __init__(self, multiplier: Multiplier, home: Probe) -> None:
        self._multiplier, self._home = multiplier, home
        self._product = cache(self._try)

    def bears_out(self, candidate: Arithmetic, declared: Arithmetic, batch: int) -> bool:
        strict = replace(candidate, outputs=declared.outputs, compute="F32", accumulate="F32")
        is_requantized = (candidate.group, candidate.peak) != (declared.group, declared.peak)
        if is_requantized and not self._quantizes(strict, batch):
            return False
        if not (narrowed := {*candidate.stages, *candidate.outputs} - {*declared.stages, *declared.outputs}):
            return candidate.stages == declared.stages or self._rounds_terms(strict, batch, candidate.compute)
        return all(self._rounds_terms(strict, batch, half) for half in narrowed) and self._fits_sums(
            candidate, declared, batch
        )

    def _try(self, kind: Kind, arithmetic: Arithmetic, batch: int) -> Product | None:
        probe = replace(self._home, kind=kind, batch=batch)
        reply = self._multiplier.probe(probe, arithmetic) if probe.applies_to(arithmetic) else None
        return reply if isinstance(reply, Product) else None

    def _quantizes(self, arithmetic: Arithmetic, batch: int) -> bool:
        """Activations near their codes give the very result that the codes do."""
        near = self._product(Kind.BETWEEN_CODES, arithmetic, batch)
        if near is None or near.sample.rounded_x is None:
            return False
        return gives_the_same(self._multiplier, near, near.sample.rounded_x)

    def _rounds_terms(self, strict: Arithmetic, batch: int, half: str) -> bool:
        """A lone product is right, or just what rounding it or its factors to that type gives."""
        lone, ordinary = (self._product(kind, strict, batch) for kind in (Kind.LONE_INTEGERS, Kind.ONE_HOT))
        if lone is None or ordinary is None:
            return False
        return all(it.is_right or _is_rounded(it, half) for it in (lone, ordinary)) and (
            not lone.sample.weights.is_dyadic or _is_nearest(lone, half)
        )

    def _fits_sums(self, candidate: Arithmetic, declared: Arithmetic, batch: int) -> bool:
        """If a wide result holds only values of a half type, it or the accumulator has that type."""
        sums = self._product(Kind.GAUSSIAN, declared, batch)
        if sums is None or sums.through != "F32":
            return candidate.outputs == declared.outputs
        held = next((half for half in reversed(HALVES) if _has_few_bits(sums.got, half)), None)
        if candidate.outputs == declared.outputs:
            return held in (None, candidate.accumulate)
        # Under both, no probe is exact, so nothing would tell a rounded result from a narrow sum.
        return candidate.outputs == (held,) and not (
            candidate.group and candidate.compute != declared.compute
        )


def gives_the_same(multiplier: Multiplier, product: Product, x: Array) -> bool:
    """Whether the subject gives this product's result for other activations too."""
    other = multiplier.multiply(replace(product.sample, x=x), product.arithmetic)
    return isinstance(other, Product) and bool(np.mean(other.got == product.got) >= _MOSTLY)


def _has_few_bits(values: Array, half: str) -> bool:
    """The range plays no part, since TF32 has the bits of F16 and the range of F32."""
    return not (np.frexp(values)[0] / roundoff(half) % 1).any()


def _is_nearest(lone: Product, half: str) -> bool:
    """Where the weight is one of the half type, at most the product and the result are rounded."""
    exact, x = lone.expected.exact, lone.sample.x.sum(axis=1, keepdims=True)
    is_held = rounded(exact / x, half) == exact / x
    choices = (
        exact,
        rounded(exact, half),
        rounded(exact, lone.through),
        rounded(rounded(exact, half), lone.through),
    )
    return bool(np.any([lone.got == choice for choice in choices], axis=0)[is_held].all())


def _is_rounded(product: Product, half: str) -> bool:
    sample, got = product.sample, product.got
    x = sample.x.sum(axis=1, keepdims=True, dtype=np.float64)
    if _has_few_bits(got, half) or _has_few_bits(got / x, half) or product.through != "F32":
        return True
    experts = np.zeros(len(x), int) if sample.experts is None else sample.experts
    rows, columns = np.flatnonzero(experts == experts[0]), np.abs(sample.x).argmax(axis=1)
    strip = sample.weights.strip(int(experts[0]), range(got.shape[1]))
    read, allowed = (got / x)[rows].T, _NOISE * strip.sizes[:, columns[rows]]
    return any(
        (np.abs(read - guess[:, columns[rows]]) <= allowed).all() for guess in _with_half_factors(strip, half)
    )


def _with_half_factors(strip: Strip, half: str) -> Iterator[Array]:
    """The weights, if some of their factors are rounded and the rest is done in float32."""
    scales = (strip.scale, rounded(strip.scale, half), truncated(strip.scale, half))
    steps = (*(scale * strip.group_scale for scale in scales), rounded(strip.step, half))
    offsets = (strip.offset, rounded(np.asarray(strip.offset), half))
    for step, codes, offset in combinations(steps, (strip.codes, rounded(strip.codes, half)), offsets):
        yield np.asarray(step, np.float64) * codes + offset
