"""Having the subject multiply by one layer of the user's model, with each type of x and several batches."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product as combinations
from math import ceil, prod

import numpy as np
import psutil

from tensorproof.conformance.core.replies import Refusal
from tensorproof.conformance.core.results import Finding
from tensorproof.conformance.core.work import Work
from tensorproof.conformance.suites.base.hook import Need
from tensorproof.conformance.suites.matmul.bounds import Expected
from tensorproof.conformance.suites.matmul.diagnosis import describe
from tensorproof.conformance.suites.matmul.products import Multiplier, Product
from tensorproof.conformance.suites.user_model.oracle import Oracle
from tensorproof.generators.matmul.probes import Sample
from tensorproof.generators.packed.dialects import recipe_for
from tensorproof.generators.user_model.activations import pool_for, rows_for_each_matrix
from tensorproof.reference.chunking import Chunkable, Plan, StoredTensor
from tensorproof.reference.declares import HALVES
from tensorproof.reference.dtypes.blocks.terms import Array
from tensorproof.reference.dtypes.plain import roundoff
from tensorproof.reference.packed import SCHEMES, Layer
from tensorproof.reference.packed.fetching import Fetcher
from tensorproof.reference.products.arithmetic import Arithmetic, arithmetic_of
from tensorproof.reference.products.weights import BlockWeights, PackedWeights, Weights

# Kernels for vectors, for a few rows and for tiles. Declared thresholds add theirs.
_BATCHES = (1, 5, 65)
# For one batch size. Only a stack of many experts needs more to go through its rows.
_MOST_CALLS = 2048
# A subject may widen a weight and hold it twice, and the stored bytes are copied on their way to it.
_BYTES_FOR_A_WEIGHT = 16
# A piece has at most so many weights, and the rows of one batch size so many activations and outputs.
# A vocabulary of 262,144 tokens stays whole.
MOST_WEIGHTS, MOST_VALUES = 2**30, 20_000_000
# A cut falls on a multiple of this, since some kernels take only whole tiles.
_OUTPUT_TILE = 256


@dataclass
class Outcomes:
    """What the products by one layer showed. They end with the first `failure`.

    `right` counts the batch sizes and types of x that were. `disputed` counts the outputs that were left out.
    """

    failure: Finding | None = None
    right: int = 0
    refusals: list[Finding] = field(default_factory=list)
    disputed: int = 0
    is_cut: bool = False


class LayerMultiplier(Multiplier):
    def work(self, sample: Sample) -> Work:
        work = super().work(sample)
        return replace(work, memory=work.memory + _BYTES_FOR_A_WEIGHT * prod(sample.weights.shape))


@dataclass(frozen=True, eq=False)
class _Compared(Product):
    """A product whose exact value is `known` from the pool."""

    known: Expected

    @cached_property
    def expected(self) -> Expected:
        return self.known


def multiply_by(layer: StoredTensor | Layer, fetch: Fetcher, multiplier: Multiplier) -> Outcomes:
    plan = _plan(layer, multiplier)
    outcomes = Outcomes(is_cut=len(plan) > 1)
    for origin, piece in plan.chunks(layer):
        oracle = Oracle(_weights_of(piece.fetched(fetch)))
        where = f"the piece of {list(piece.shape)} from {list(origin)}" * outcomes.is_cut
        for finding in _products(oracle, multiplier):
            if finding is None:
                outcomes.right += 1
            elif finding.outcome.is_unchecked:
                outcomes.refusals.append(finding)
            else:
                outcomes.failure = finding.adding(piece=where)
                return outcomes
        outcomes.disputed += int(oracle.disputed.sum())
    return outcomes


def _products(oracle: Oracle, multiplier: Multiplier) -> Iterator[Finding | None]:
    """None for each batch size and type of x that is right, and nothing for one that shows nothing."""
    weights = oracle.stored
    most_calls = multiplier.most_calls if multiplier.hook.worker.profile.is_program else _MOST_CALLS
    for arithmetic, batches in _batches_by_arithmetic(weights, multiplier).items():
        multiplier.forget()
        pool, expected = pool_for(weights, arithmetic), None
        for batch in batches:
            rows = np.arange(batch * min(ceil(len(pool.x) / batch), most_calls)) % len(pool.x)
            sample = Sample(
                weights, pool.x[rows], batch, None if pool.experts is None else pool.experts[rows]
            )
            reply = multiplier.multiply(sample, arithmetic)
            given = f"M={batch} N={weights.shape[-2]} K={weights.shape[-1]}, x in {arithmetic.input}"
            if isinstance(reply, Refusal):
                reply = multiplier.hook.judge_refusal(reply, Need.PERMITTED)
            if isinstance(reply, Finding):
                yield reply.adding(given=given)
                continue
            expected = expected or oracle.expected(pool, arithmetic)
            whole = _Compared(sample, arithmetic, reply.got, reply.returned, _rows_of(expected, rows))
            if not whole.is_right:
                yield _describe(whole).adding(given=given)
            elif whole.is_judged.any():
                yield None


def _describe(whole: _Compared) -> Finding:
    """The first wrong call, and what its first wrong row was multiplied by."""
    row, sample = whole.first_wrong[0], whole.sample
    rows = row - row % sample.batch + np.arange(sample.batch)
    call = replace(
        whole, sample=sample.one_call(rows), got=whole.got[rows], known=_rows_of(whole.known, rows)
    )
    lit = np.flatnonzero(sample.x[row])
    finding = describe(call).adding(expert="" if sample.experts is None else f"{sample.experts[row]}")
    return finding.adding(
        x=f"that row has {len(lit):,} values, in the columns from {lit[0]:,} to {lit[-1]:,}"
    )


def _rows_of(expected: Expected, rows: Array) -> Expected:
    return Expected(expected.exact[rows], expected.error[rows], expected.left_out[rows])


def _batches_by_arithmetic(weights: Weights, multiplier: Multiplier) -> dict[Arithmetic, list[int]]:
    declares, batches = multiplier.declares, defaultdict(list)
    sizes = {*_BATCHES, *declares.from_batch, *(size - 1 for size in declares.from_batch)} - {0}
    for input_type, batch in combinations(declares.inputs, sorted(sizes)):
        arithmetic = arithmetic_of(declares, weights.feature, input_type, batch, len(weights.shape) > 2)
        if _is_converted(weights, input_type):
            arithmetic = replace(arithmetic, compute=max(arithmetic.compute, input_type, key=roundoff))
        batches[arithmetic].append(batch)
    return batches


def _is_converted(weights: Weights, input_type: str) -> bool:
    """Whether x is of another half type than the model's scales, which a kernel may then round to it."""
    if not isinstance(weights, PackedWeights) or input_type not in HALVES or weights.model_type == input_type:
        return False
    if weights.model_type in HALVES:
        return True
    recipe = recipe_for(weights.feature) if weights.feature in SCHEMES else None
    return recipe is not None and (recipe.scale_type in HALVES or recipe.is_a("bnb"))


def _weights_of(piece: Chunkable) -> Weights:
    if isinstance(piece, StoredTensor):
        return BlockWeights(piece.dtype, piece.little_endian())
    assert isinstance(piece, Layer)
    return PackedWeights(piece)


def _plan(layer: StoredTensor | Layer, multiplier: Multiplier) -> Plan:
    """Dispatch depends on the shape, so a layer is whole if it fits. Else it loses experts or outputs."""
    *stack, outputs, inputs = layer.shape
    weights = (
        BlockWeights(layer.dtype, layer.rows) if isinstance(layer, StoredTensor) else PackedWeights(layer)
    )
    batches = _batches_by_arithmetic(weights, multiplier)
    rows = max(rows_for_each_matrix(weights, arithmetic) for arithmetic in batches)
    room = min(MOST_WEIGHTS, psutil.virtual_memory().available // (2 * _BYTES_FOR_A_WEIGHT))
    experts = min(room // (outputs * inputs), MOST_VALUES // (rows * max(outputs, inputs)))
    height = min(room // inputs, MOST_VALUES // max(rows, *map(max, batches.values())))
    output_axis = len(stack)
    if height >= outputs or (isinstance(layer, Layer) and output_axis in layer.uncut_axes):
        height = outputs
    else:
        height = _whole(height, int(np.lcm(layer.grain(output_axis)[0], _OUTPUT_TILE)))
    extents = [_whole(experts, layer.grain(0)[0])] * len(stack)
    return Plan(layer.shape, (*extents, height, inputs), peak=0)


def _whole(extent: int, step: int) -> int:
    return max(extent // step, 1) * step
