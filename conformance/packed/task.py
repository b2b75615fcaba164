"""The worker's side of the packed cases."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from tensorproof.conformance.device.runtime import runtime_for
from tensorproof.conformance.worker.buffers import hand_over
from tensorproof.conformance.worker.kernels import Produced
from tensorproof.conformance.worker.protocol import ContractError
from tensorproof.conformance.worker.snapshot import view_tensor
from tensorproof.conformance.worker.subject import Subject
from tensorproof.reference.declares import Declares
from tensorproof.reference.packed.arrays import as_array
from tensorproof.reference.tensors import Tensor
from tensorproof.reference.text import brief


def call_packed(
    subject: Subject, tensors: Mapping[str, Tensor], config: Mapping[str, Any], declares: Declares
) -> Produced:
    given = {name: _array(tensor, declares) for name, tensor in tensors.items()}
    # The hook may take entries out of the mapping that it gets.
    result = view_tensor("result", subject.hooks["dequantize_packed"](dict(given), config))
    if result.data is None:
        raise ContractError("the result has no data")
    changed = [name for name, array in given.items() if _has_changed(array, tensors[name])]
    trespass = f"the hook changed its input {brief(changed[0])}" if changed else ""
    return Produced(replace(result, data=bytes(result.data)), trespass)


def _array(tensor: Tensor, declares: Declares) -> Any:
    array = as_array(tensor).copy()
    if runtime := runtime_for(declares):
        return runtime.upload(array, tensor.dtype)
    if declares.arrays == "numpy":
        return array
    return hand_over(array.view(f"u{array.itemsize}"), tensor.dtype, declares.arrays)


def _has_changed(array: Any, tensor: Tensor) -> bool:
    now = np.frombuffer(view_tensor("input", array).data, np.uint8)
    return not np.array_equal(now, np.frombuffer(tensor.data, np.uint8))
