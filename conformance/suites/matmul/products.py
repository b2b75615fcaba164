"""Having the subject multiply, and holding its result against the rule."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import count
from math import prod

import numpy as np

from tensorproof.conformance.arrays.buffers import DIRT, GUARD
from tensorproof.conformance.compare.tensors import values_in
from tensorproof.conformance.core.replies import Fault, Refusal, SetupError
from tensorproof.conformance.core.results import Finding, Outcome
from tensorproof.conformance.core.work import Work
from tensorproof.conformance.suites.base.hook import Hook
from tensorproof.conformance.suites.decode.tasks import Produced
from tensorproof.conformance.suites.matmul import tasks
from tensorproof.conformance.suites.matmul.bounds import Expected, expect
from tensorproof.generators.matmul.probes import Probe, Sample
from tensorproof.generators.packed import PackedLayer
from tensorproof.reference.declares import HALVES, Declares
from tensorproof.reference.dtypes.blocks.terms import Array
from tensorproof.reference.dtypes.plain import numpy_type
from tensorproof.reference.dtypes.table import DTYPES
from tensorproof.reference.packed import SCHEMES
from tensorproof.reference.packed.arrays import as_tensor
from tensorproof.reference.products.arithmetic import Arithmetic, arithmetic_of
from tensorproof.reference.products.weights import BlockWeights, PackedWeights, Weights
from tensorproof.reference.tensors import Tensor
from tensorproof.reference.text import brief

# How many calls a sparse probe may take to light every column. Without `serve:`, each starts a program.
_MOST_CALLS, _MOST_PROGRAM_CALLS = 32, 2
# What an interpreter multiplies.
_PRODUCTS_PER_SECOND = 2**22
_KEYS = count()


@dataclass(frozen=True, eq=False)
class Product:
    """The subject's result for a sample, as float64. `returned` is the dtype that it came in."""

    sample: Sample
    arithmetic: Arithmetic
    got: Array
    returned: str

    @property
    def through(self) -> str:
        """A half result speaks for itself. A wider one is held to the widest output that is declared."""
        return self.returned if self.returned in HALVES else self.arithmetic.outputs[0]

    @cached_property
    def expected(self) -> Expected:
        sample = self.sample
        x = sample.x if sample.rounded_x is None else sample.rounded_x
        return expect(sample.weights, x, sample.experts, self.arithmetic)

    @cached_property
    def is_judged(self) -> Array:
        return self.expected.is_judged(self.through)

    @cached_property
    def wrong(self) -> Array:
        wrong = self.is_judged & ~self.expected.matches(self.got, self.through)
        if wrong.any() and self.sample.rounded_x is not None:
            wrong &= ~self.matches(self.sample.x)
        return np.asarray(wrong)

    @property
    def is_right(self) -> bool:
        return not self.wrong.any()

    @property
    def first_wrong(self) -> tuple[int, int]:
        return divmod(int(self.wrong.argmax()), len(self.wrong.T))

    def matches(self, x: Array, experts: Array | None = None) -> Array:
        """Which outputs are those of these activations, taken as they are, and of these experts."""
        unquantized = replace(self.arithmetic, int8_activations=None, fp8_activations=None)
        chosen = self.sample.experts if experts is None else experts
        return expect(self.sample.weights, x, chosen, unquantized).matches(self.got, self.through)

    def resized(self, batch: int) -> Sample:
        """The rows of one call, repeated or cut. The first wrong row keeps its place, or else comes last."""
        start = max(self.first_wrong[0] + 1 - batch, 0)
        return self.sample.one_call((np.arange(batch) + start) % self.sample.batch)

    def first_wrong_call(self) -> "Product":
        start = self.first_wrong[0] // self.sample.batch * self.sample.batch
        rows = np.arange(start, start + self.sample.batch)
        return replace(self, sample=self.sample.one_call(rows), got=self.got[rows])


Reply = Product | Finding | Refusal


class Multiplier:
    """One of the two hooks, and what a run has learned of it. Raises `SetupError` for bad declarations."""

    def __init__(self, hook: Hook) -> None:
        self.hook = hook
        self.declares = hook.declares
        self.most_calls = _MOST_PROGRAM_CALLS if hook.worker.profile.starts_anew(hook.name) else _MOST_CALLS
        self.has_refused_shapes = False
        self._prepared: tuple[Weights, int] | None = None
        _check(hook.declares, SCHEMES if hook.name == "linear_packed" else list(DTYPES))

    def arithmetic(self, probe: Probe, input_type: str, declares: Declares | None = None) -> Arithmetic:
        return arithmetic_of(
            declares or self.declares, probe.source.feature, input_type, probe.batch, bool(probe.experts)
        )

    def forget(self) -> None:
        """Have the next call prepare its weights anew. Until then, equal weights share a callable."""
        self._prepared = None

    def probe(self, probe: Probe, arithmetic: Arithmetic) -> Reply:
        return self.multiply(probe.sample(arithmetic, self.most_calls), arithmetic, probe.layout)

    def multiply(
        self, sample: Sample, arithmetic: Arithmetic, layout: str = "dense", other_guards: bool = False
    ) -> Reply:
        """With `other_guards`, the memory around each array holds other values than it usually does."""
        if self._prepared is None or self._prepared[0] is not sample.weights:
            self._prepared = (sample.weights, next(_KEYS))
        given, calls = replace(given_of(sample.weights), key=self._prepared[1]), calls_of(sample, arithmetic)
        if other_guards:
            given, calls = (
                replace(given, key=None, guard=GUARD),
                replace(calls, guard=GUARD + DIRT - calls.guard),
            )
        reply = self.hook.call(
            self.work(sample), tasks.multiply, given, replace(calls, layout=layout), self.declares
        )
        return read_reply(sample, arithmetic, reply)

    def work(self, sample: Sample) -> Work:
        products = (len(sample.x) + prod(sample.weights.shape[:-2])) * prod(sample.weights.shape[-2:])
        return replace(self.hook.work, seconds=products // _PRODUCTS_PER_SECOND)

    def unchecked(self) -> Iterator[str]:
        if self.has_refused_shapes:
            yield f"{self.hook.name} on the shapes, layouts and settings that it refuses"


@lru_cache(maxsize=2)
def given_of(weights: Weights) -> tasks.Given:
    if isinstance(weights, BlockWeights):
        return tasks.Given(PackedLayer({"data": as_tensor(weights.data)}, {}), weights.dtype.name)
    assert isinstance(weights, PackedWeights)
    return tasks.Given(PackedLayer.of(weights.layer))


def calls_of(sample: Sample, arithmetic: Arithmetic) -> tasks.Calls:
    x = sample.x.astype(numpy_type(arithmetic.input))
    # NaN behind x shows even under a weight of 0. A huge value also shows in a maximum, which skips NaN.
    guard = GUARD if sample.batch % 3 == 2 else DIRT
    return tasks.Calls(x.view(f"u{x.itemsize}"), arithmetic.input, sample.batch, sample.experts, guard=guard)


def read_reply(sample: Sample, arithmetic: Arithmetic, reply: Sequence[Produced] | Refusal | Fault) -> Reply:
    if isinstance(reply, Refusal):
        return reply
    if isinstance(reply, Fault):
        return reply.finding
    shape = (sample.batch, sample.weights.shape[-2])
    for produced in reply:
        if produced.trespass:
            return Finding(Outcome.WRONG_VALUE, produced.trespass, symptom="trespass")
        if misfit := _misfit(produced.tensor, shape):
            return misfit
    got = np.concatenate([values_in(produced.tensor).reshape(shape) for produced in reply])
    return Product(sample, arithmetic, got.astype(np.float64), reply[0].tensor.dtype)


def _misfit(result: Tensor, shape: tuple[int, int]) -> Finding | None:
    dtype = DTYPES.get(result.dtype)
    if dtype is None or dtype.kind != "float" or dtype.bits < 16:
        headline = f"the result is {brief(result.dtype)}, not floats of 16 bits or more"
        return Finding(Outcome.WRONG_VALUE, headline, symptom="dtype")
    if tuple(result.shape) != shape:
        headline = f"the result has shape {brief(list(result.shape))}, not {list(shape)}: (M, N)"
        return Finding(Outcome.WRONG_VALUE, headline, symptom="shape")
    if len(result.data) != dtype.stored_bytes(shape):
        headline = f"the result has {len(result.data):,} bytes, which do not fit its shape {list(shape)}"
        return Finding(Outcome.WRONG_VALUE, headline, symptom="size")
    return None


def _check(declares: Declares, features: Sequence[str]) -> None:
    try:
        for feature in features:
            for input_type in declares.inputs:
                for batch in (1, *declares.from_batch):
                    arithmetic_of(declares, feature, input_type, batch)
    except ValueError as error:
        raise SetupError(f"Declares: {error}") from None
