"""The worker's side of the decode and quantize cases."""

import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from math import gcd, lcm
from typing import Any, NamedTuple

import numpy as np

from tensorproof.conformance.arrays.buffers import DIRT, Guarded
from tensorproof.conformance.arrays.device import runtime_for
from tensorproof.conformance.arrays.snapshot import view_tensor
from tensorproof.conformance.core.replies import ContractError
from tensorproof.conformance.subjects.subject import Subject
from tensorproof.conformance.worker.tray import memory_of
from tensorproof.generators.decode.samples import Rows, View
from tensorproof.reference.declares import Declares
from tensorproof.reference.dtypes.blocks.terms import Array
from tensorproof.reference.dtypes.decode import decoded_shape
from tensorproof.reference.dtypes.table import DTYPES
from tensorproof.reference.storage.streams import flat_bytes
from tensorproof.reference.tensors import Tensor

# The byte of a tray that counts calls. It tells the suite which one a dead worker was making.
CALLS_BEGUN = 0
# No further call starts after this, so that each has all but a moment of the time limit.
_STARTING_SECONDS = 0.01


@dataclass(frozen=True)
class Produced:
    """A hook's result, and any write that it made where it should not have."""

    tensor: Tensor
    trespass: str = ""


class Place(NamedTuple):
    """Where an array lies on a tray."""

    dtype: str
    shape: tuple[int, ...]
    start: int
    end: int

    def on(self, memory: Array) -> Array:
        return memory[self.start : self.end]


class Step(NamedTuple):
    """One call of a decoder. `output` is the type of `out`, if it takes that."""

    given: Place
    view: View
    output: str
    expected: Place


class Call:
    """A hook with its guarded arrays, on the host or on a device. With an `output` it is given `out`."""

    def __init__(
        self, subject: Subject, hook: str, dtype: str, rows: Rows, declares: Declares, output: str = ""
    ) -> None:
        self._runtime, self._output = runtime_for(declares), output
        view, alignment = rows.view, declares.alignment
        self.given = Guarded(
            rows.array.shape, rows.array.itemsize, view.data, view.offset * alignment, alignment
        )
        self._out = None
        if output:
            shape, item = decoded_shape(DTYPES[dtype], rows.array), DTYPES[output].bits // 8
            self._out = Guarded(shape, item, view.out, view.offset * lcm(alignment, item), alignment)
        self.load(rows.array)
        arrays = [self.given.lend("F32" if hook == "quantize" else "U8", declares)]
        arrays += [self._out.lend(output, declares)] if self._out else []
        self._hook = partial(subject.hooks[hook], dtype, *arrays)
        self.result: Any = None

    def load(self, array: Array) -> None:
        """Put in another input of the same shape, and dirty `out`."""
        self.given.array[...] = _codes(array)
        self.given.send()
        if self._out:
            self._out.array[...] = int.from_bytes(bytes([DIRT]) * self._out.array.itemsize)
            self._out.send()

    def start(self) -> None:
        self.result = self._hook()

    def run(self) -> None:
        """Call the hook, and wait for its work on whatever stream."""
        self.start()
        if self._runtime:
            self._runtime.synchronize()

    def produced(self, array: Array, expected: Tensor | None = None) -> Produced:
        """What a consumer on the current stream sees. The input should still be `array`."""
        if self._out is None:
            if self._runtime:
                self._runtime.finish_stream()
            return Produced(copy_of(self.result, expected), self._check_input(array))
        self._out.fetch()
        tensor = _copied(Tensor(self._output, self._out.array.shape, flat_bytes(self._out.array)), expected)
        return Produced(tensor, self._out.trespass("out") or self._check_input(array))

    def _check_input(self, array: Array) -> str:
        self.given.fetch()
        if changed := np.count_nonzero(self.given.array != _codes(array)):
            return f"the hook changed its input, in {changed:,} of {array.size:,} places"
        return self.given.trespass("the input")


def call_returning(
    subject: Subject, hook: str, dtype: str, rows: Rows, declares: Declares, expected: Tensor | None = None
) -> Produced:
    """For `dequantize` and `quantize`."""
    call = Call(subject, hook, dtype, rows, declares)
    call.run()
    if rows.view.twice:
        copied = copy_of(call.result)
        Call(subject, hook, dtype, replace(rows, array=rows.array[::-1]), declares).run()
        if copy_of(call.result).data != copied.data:
            return Produced(copied, "the result changed when the hook was called again")
    return call.produced(rows.array, expected)


def call_into(
    subject: Subject, dtype: str, rows: Rows, declares: Declares, output: str, expected: Tensor | None = None
) -> Produced:
    call = Call(subject, "dequantize_into", dtype, rows, declares, output)
    call.run()
    return call.produced(rows.array, expected)


def call_steps(
    subject: Subject, hook: str, dtype: str, declares: Declares, tray: str, size: int, steps: Sequence[Step]
) -> Produced | None:
    """Make some of the calls, at least one. Return the first result that is not as expected."""
    _keep_freed_memory()
    memory, last_start = memory_of(tray, size), time.monotonic() + _STARTING_SECONDS
    for number, step in enumerate(steps, 1):
        memory[CALLS_BEGUN] = number
        rows = Rows("", step.given.on(memory).reshape(step.given.shape), step.view)
        expected = Tensor(step.expected.dtype, step.expected.shape, step.expected.on(memory), sys.byteorder)
        if step.output:
            produced = call_into(subject, dtype, rows, declares, step.output, expected)
        else:
            produced = call_returning(subject, hook, dtype, rows, declares, expected)
        if produced.tensor is not expected:
            return produced
        if produced.trespass:
            return replace(produced, tensor=_copied(expected))
        if time.monotonic() > last_start:
            break
    return None


@cache
def _keep_freed_memory() -> None:
    """glibc keeps twice as much free heap as the largest block under 32 MiB that was ever freed.

    With less, each call on a chunk of a model gets its pages anew, which takes gguf-py a quarter longer.
    """
    np.empty(31 * 2**20, np.uint8)


def _codes(array: Array) -> Array:
    return array.view(f"u{array.itemsize}")


def copy_of(result: Any, expected: Tensor | None = None) -> Tensor:
    tensor = view_tensor("result", result)
    if tensor.data is None:
        raise ContractError("the result has no data")
    return _copied(tensor, expected)


def _copied(tensor: Tensor, expected: Tensor | None = None) -> Tensor:
    """`expected` itself stands for a copy that would be the same in every bit."""
    if expected and _is_identical(tensor, expected):
        return expected
    return replace(tensor, data=bytes(tensor.data))


def _is_identical(got: Tensor, want: Tensor) -> bool:
    if (got.dtype, got.shape, got.byteorder) != (want.dtype, want.shape, want.byteorder):
        return False
    if len(got.data) != len(want.data):
        return False
    word = f"u{gcd(len(want.data), 8)}"
    return not np.count_nonzero(np.frombuffer(got.data, word) != np.frombuffer(want.data, word))
