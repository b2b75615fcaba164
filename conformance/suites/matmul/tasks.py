"""The worker's side of the matmul cases. Every array lies between guards, and must come back unchanged."""

import inspect
from copy import deepcopy
from dataclasses import dataclass, replace
from math import lcm
from typing import Any

import numpy as np

from tensorproof.conformance.arrays.buffers import DIRT, GUARD, Guarded
from tensorproof.conformance.arrays.device import runtime_for
from tensorproof.conformance.core.replies import ContractError
from tensorproof.conformance.subjects.subject import Subject
from tensorproof.conformance.suites.decode.tasks import Produced, copy_of
from tensorproof.generators.packed import PackedLayer
from tensorproof.reference.declares import Declares
from tensorproof.reference.dtypes.blocks.terms import Array
from tensorproof.reference.packed.arrays import as_array
from tensorproof.reference.tensors import Tensor
from tensorproof.reference.text import brief

# Padded rows of x start where a vector load can take them, as in any real batch.
_ROW_ALIGNMENT = 64


@dataclass(frozen=True)
class Given:
    """The weights as a hook takes them: a block type and its one tensor, or else a packed layer.

    A callable that was prepared under the same `key` is used again. Without a key, a fresh one is made.
    """

    layer: PackedLayer
    dtype: str = ""
    key: int | None = None
    # As a scale this is NaN, which shows even if x is 0 there.
    guard: int = DIRT


@dataclass(frozen=True)
class Calls:
    """`x` has the rows of all the calls, as the bits of `dtype`."""

    x: Array
    dtype: str
    batch: int
    experts: Array | None = None
    layout: str = "dense"
    guard: int = GUARD

    def rows(self, call: int) -> slice:
        return slice(call * self.batch, (call + 1) * self.batch)


class Operand:
    """One array of a hook's, and the bits that it should hold."""

    def __init__(
        self, name: str, codes: Array, dtype: str, declares: Declares, guard: int, layout: str = "dense"
    ) -> None:
        alignment = lcm(declares.alignment, _ROW_ALIGNMENT)
        self.buffer = Guarded(codes.shape, codes.itemsize, layout, 0, alignment, guard)
        self._name, self._codes = name, codes
        self.buffer.array[...] = codes
        self.array = self.buffer.lend(dtype, declares)

    def load(self, codes: Array) -> None:
        self._codes = codes
        self.buffer.array[...] = codes
        self.buffer.send()

    def trespass(self) -> str:
        self.buffer.fetch()
        if changed := np.count_nonzero(self.buffer.array != self._codes):
            return f"the hook changed {self._name}, in {changed:,} of {self._codes.size:,} places"
        outside = self.buffer.trespass(self._name)
        self.buffer.array[...] = self._codes
        return outside


class Linear:
    """The callable that a hook has prepared, with the weights that it may still be reading."""

    def __init__(self, subject: Subject, given: Given, declares: Declares) -> None:
        self.key, self.declares = given.key, declares
        self._weights = {
            name: Operand(_title(given, name), _codes(tensor), tensor.dtype, declares, given.guard)
            for name, tensor in given.layer.tensors.items()
        }
        arrays = {name: operand.array for name, operand in self._weights.items()}
        if given.dtype:
            self.multiply = subject.hooks["linear"](given.dtype, *arrays.values())
        else:
            self.multiply = subject.hooks["linear_packed"](arrays, deepcopy(given.layer.config))
        if not callable(self.multiply):
            raise ContractError(f"the hook returned a {type(self.multiply).__name__}, not a callable of x")

    def trespass(self) -> str:
        return next(filter(None, (operand.trespass() for operand in self._weights.values())), "")


class Call:
    """A callable with its buffers for one batch size. They stay where they are from call to call."""

    def __init__(self, linear: Linear, calls: Calls) -> None:
        declares, first = linear.declares, calls.rows(0)
        self._linear, self._calls, self._runtime = linear, calls, runtime_for(declares)
        self.operands = [Operand("x", calls.x[first], calls.dtype, declares, calls.guard, calls.layout)]
        if calls.experts is not None:
            self.operands.append(Operand("experts", calls.experts[first].view("u4"), "I32", declares, GUARD))
        self.result: Any = None

    def load(self, call: int) -> None:
        rows = self._calls.rows(call)
        self.operands[0].load(self._calls.x[rows])
        if self._calls.experts is not None:
            self.operands[1].load(self._calls.experts[rows].view("u4"))

    def start(self) -> None:
        self.result = self._linear.multiply(*(operand.array for operand in self.operands))

    def run(self) -> None:
        """Call, and wait for the work on whatever stream."""
        self.start()
        if self._runtime:
            self._runtime.synchronize()

    def produced(self) -> Produced:
        """What a consumer on the current stream sees."""
        if self._runtime:
            self._runtime.finish_stream()
        tensor = copy_of(self.result)
        return Produced(tensor, next(filter(None, (operand.trespass() for operand in self.operands)), ""))


def multiply(subject: Subject, given: Given, calls: Calls, declares: Declares) -> list[Produced]:
    """The result of each call."""
    linear = subject.held
    if not isinstance(linear, Linear) or given.key is None or linear.key != given.key:
        subject.held = linear = None
        subject.held = linear = Linear(subject, given, declares)
    call, results = Call(linear, calls), []
    for index in range(len(calls.x) // calls.batch):
        call.load(index)
        call.run()
        results.append(call.produced())
    return with_trespass(results, linear.trespass())


def multiply_among_others(
    subject: Subject, given: Given, calls: Calls, declares: Declares, other: Given
) -> list[Produced]:
    """The first call, on a layer that was not the last to be prepared. Its result must outlast others."""
    linear = Linear(subject, given, declares)
    neighbour = Call(Linear(subject, other, declares), calls)
    call = Call(linear, calls)
    call.load(1)
    call.run()
    copy_of(call.result)
    neighbour.run()
    call.load(0)
    call.run()
    result, produced = call.result, call.produced()
    call.load(1)
    for later in (call, neighbour):
        later.run()
        later.produced()
    has_changed = copy_of(result).data != produced.tensor.data
    return with_trespass([produced], "the result changed when it was called again" * has_changed)


def takes_experts(subject: Subject, given: Given, declares: Declares) -> bool:
    """Whether the callable for these weights has a second parameter."""
    multiply = Linear(subject, given, declares).multiply
    return len(inspect.signature(getattr(multiply, "forward", multiply)).parameters) > 1


def with_trespass(results: list[Produced], trespass: str) -> list[Produced]:
    return [replace(results[0], trespass=trespass), *results[1:]] if trespass else results


def _title(given: Given, name: str) -> str:
    return "data" if given.dtype else f"the tensor {brief(name)}"


def _codes(tensor: Tensor) -> Array:
    array = as_array(tensor)
    return array.view(f"u{array.itemsize}")
