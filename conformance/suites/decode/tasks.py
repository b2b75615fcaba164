"""The worker's side of the decode and quantize cases."""

from dataclasses import dataclass, replace
from functools import partial
from math import lcm
from typing import Any

import numpy as np

from tensorproof.conformance.arrays.buffers import DIRT, Guarded
from tensorproof.conformance.arrays.device import runtime_for
from tensorproof.conformance.arrays.snapshot import view_tensor
from tensorproof.conformance.core.replies import ContractError
from tensorproof.conformance.subjects.subject import Subject
from tensorproof.generators.decode.samples import Rows
from tensorproof.reference.declares import Declares
from tensorproof.reference.dtypes.blocks.terms import Array
from tensorproof.reference.dtypes.decode import decoded_shape
from tensorproof.reference.dtypes.table import DTYPES
from tensorproof.reference.tensors import Tensor


@dataclass(frozen=True)
class Produced:
    """A hook's result, and any write that it made where it should not have."""

    tensor: Tensor
    trespass: str = ""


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

    def produced(self, array: Array) -> Produced:
        """What a consumer on the current stream sees. The input should still be `array`."""
        if self._out is None:
            if self._runtime:
                self._runtime.finish_stream()
            return Produced(copy_of(self.result), self._check_input(array))
        self._out.fetch()
        tensor = Tensor(self._output, self._out.array.shape, self._out.array.tobytes())
        return Produced(tensor, self._out.trespass("out") or self._check_input(array))

    def _check_input(self, array: Array) -> str:
        self.given.fetch()
        if changed := np.count_nonzero(self.given.array != _codes(array)):
            return f"the hook changed its input, in {changed:,} of {array.size:,} places"
        return self.given.trespass("the input")


def call_returning(subject: Subject, hook: str, dtype: str, rows: Rows, declares: Declares) -> Produced:
    """For `dequantize` and `quantize`."""
    call = Call(subject, hook, dtype, rows, declares)
    call.run()
    if rows.view.twice:
        copied = copy_of(call.result)
        Call(subject, hook, dtype, replace(rows, array=rows.array[::-1]), declares).run()
        if copy_of(call.result).data != copied.data:
            return Produced(copied, "the result changed when the hook was called again")
    return call.produced(rows.array)


def call_into(subject: Subject, dtype: str, rows: Rows, declares: Declares, output: str) -> Produced:
    call = Call(subject, "dequantize_into", dtype, rows, declares, output)
    call.run()
    return call.produced(rows.array)


def _codes(array: Array) -> Array:
    return array.view(f"u{array.itemsize}")


def copy_of(result: Any) -> Tensor:
    tensor = view_tensor("result", result)
    if tensor.data is None:
        raise ContractError("the result has no data")
    return replace(tensor, data=bytes(tensor.data))
