"""The worker's side of the decode and quantize cases."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tensorproof.conformance.worker.buffers import DIRT, Guarded, hand_over
from tensorproof.conformance.worker.protocol import ContractError
from tensorproof.conformance.worker.snapshot import view_tensor
from tensorproof.conformance.worker.subject import Subject
from tensorproof.generators.decode.samples import Rows
from tensorproof.reference.blocks.terms import Array
from tensorproof.reference.declares import Declares
from tensorproof.reference.decode import decoded_shape
from tensorproof.reference.dtypes import DTYPES
from tensorproof.reference.tensors import Tensor


@dataclass(frozen=True)
class Produced:
    """A hook's result, and any write that it made where it should not have."""

    tensor: Tensor
    trespass: str = ""


def call_returning(subject: Subject, hook: str, dtype: str, rows: Rows, declares: Declares) -> Produced:
    """For `dequantize` and `quantize`."""
    given = _place(rows, declares)
    result = subject.hooks[hook](
        dtype, hand_over(given.array, "F32" if hook == "quantize" else "U8", declares.arrays)
    )
    copied = _copy(result)
    if rows.view.twice:
        other = _place(replace(rows, array=rows.array[::-1]), declares)
        subject.hooks[hook](dtype, hand_over(other.array, "U8", declares.arrays))
        if _copy(result).data != copied.data:
            return Produced(copied, "the result changed when the hook was called again")
    return Produced(copied, _check_input(given, rows))


def call_into(subject: Subject, dtype: str, rows: Rows, declares: Declares, output: str) -> Produced:
    given, item = _place(rows, declares), DTYPES[output].bits // 8
    shape, offset = (
        decoded_shape(DTYPES[dtype], rows.array),
        rows.view.offset * int(np.lcm(declares.alignment, item)),
    )
    out = Guarded(shape, item, rows.view.out, offset, declares.alignment)
    out.array[...] = int.from_bytes(bytes([DIRT]) * item)
    data = hand_over(given.array, "U8", declares.arrays)
    subject.hooks["dequantize_into"](dtype, data, hand_over(out.array, output, declares.arrays))
    return Produced(
        Tensor(output, shape, out.array.tobytes()), out.trespass("out") or _check_input(given, rows)
    )


def _codes(rows: Rows) -> Array:
    return rows.array.view(f"u{rows.array.itemsize}")


def _place(rows: Rows, declares: Declares) -> Guarded:
    offset = rows.view.offset * declares.alignment
    given = Guarded(rows.array.shape, rows.array.itemsize, rows.view.data, offset, declares.alignment)
    given.array[...] = _codes(rows)
    return given


def _check_input(given: Guarded, rows: Rows) -> str:
    if changed := np.count_nonzero(given.array != _codes(rows)):
        return f"the hook changed its input, in {changed:,} of {rows.array.size:,} places"
    return given.trespass("the input")


def _copy(result: Any) -> Tensor:
    tensor = view_tensor("result", result)
    if tensor.data is None:
        raise ContractError("the result has no data")
    return replace(tensor, data=bytes(tensor.data))
