"""The worker's side of the packed cases."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import replace
from typing import Any

from tensorproof.conformance.arrays.buffers import hand_over
from tensorproof.conformance.arrays.device import runtime_for
from tensorproof.conformance.subjects.subject import Subject
from tensorproof.conformance.suites.decode.tasks import Produced, copy_of
from tensorproof.reference.declares import Declares
from tensorproof.reference.packed.arrays import as_array
from tensorproof.reference.tensors import Tensor
from tensorproof.reference.text import brief


def call_packed(
    subject: Subject,
    tensors: Mapping[str, Tensor],
    config: Mapping[str, Any],
    declares: Declares,
    twice: bool,
) -> Produced:
    """With `twice`, the result must outlast a second call on other codes."""
    hook, given = subject.hooks["dequantize_packed"], _arrays(tensors, declares)
    # The hook may change the mappings that it gets.
    result = hook(dict(given), deepcopy(config))
    copied = copy_of(result)
    if changed := [name for name, array in given.items() if copy_of(array).data != tensors[name].data]:
        return Produced(copied, f"the hook changed its input {brief(changed[0])}")
    if twice:
        name, codes = max(tensors.items(), key=lambda item: len(item[1].data))
        hook(_arrays({**tensors, name: replace(codes, data=codes.data[::-1])}, declares), config)
        if copy_of(result).data != copied.data:
            return Produced(copied, "the result changed when the hook was called again")
    return Produced(copied)


def _arrays(tensors: Mapping[str, Tensor], declares: Declares) -> dict[str, Any]:
    return {name: _array(tensor, declares) for name, tensor in tensors.items()}


def _array(tensor: Tensor, declares: Declares) -> Any:
    array = as_array(tensor).copy()
    if runtime := runtime_for(declares):
        return runtime.upload(array, tensor.dtype)
    if declares.arrays == "numpy":
        return array
    return hand_over(array.view(f"u{array.itemsize}"), tensor.dtype, declares.arrays)
