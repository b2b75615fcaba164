"""The worker's side of the export cases."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

from tensorproof.conformance.arrays.buffers import Guarded
from tensorproof.conformance.arrays.device import runtime_for
from tensorproof.conformance.arrays.snapshot import take_snapshot
from tensorproof.conformance.core.replies import ContractError
from tensorproof.conformance.subjects.subject import Subject
from tensorproof.reference.declares import Declares
from tensorproof.reference.dtypes.blocks.terms import Array
from tensorproof.reference.tensors import Tensor
from tensorproof.reference.text import brief


@dataclass(frozen=True)
class Exported:
    """The tensors, and anything that the hook did besides making them."""

    tensors: dict[str, Tensor]
    trespass: str = ""


def call_exporter(
    subject: Subject, codes: Array, dtype: str, config: Mapping[str, Any], declares: Declares, twice: bool
) -> Exported:
    """`codes` are the bits of the weight. With `twice`, the result must outlast a call on another."""
    result, trespass = _call(subject, codes, dtype, config, declares)
    exported = Exported(_copies(result), trespass)
    if twice:
        _call(subject, codes[::-1], dtype, config, declares)
        if _copies(result) != exported.tensors:
            return replace(exported, trespass="the result changed when the hook was called again")
    return exported


def _call(
    subject: Subject, codes: Array, dtype: str, config: Mapping[str, Any], declares: Declares
) -> tuple[Any, str]:
    given = Guarded(codes.shape, codes.itemsize, "dense", 0, declares.alignment)
    given.array[...] = codes
    result = subject.hooks["quantize_packed"](given.lend(dtype, declares), deepcopy(config))
    if runtime := runtime_for(declares):
        runtime.synchronize()
    given.fetch()
    if (given.array != codes).any():
        return result, "the hook changed its input"
    return result, given.trespass("the input")


def _copies(result: Any) -> dict[str, Tensor]:
    if not isinstance(result, Mapping):
        raise ContractError(f"the result is a {type(result).__name__}, not a mapping of names to tensors")
    tensors = take_snapshot(dict(result), None).tensors
    if empty := [name for name, tensor in tensors.items() if tensor.data is None]:
        raise ContractError(f"tensor {brief(empty[0])} has no data")
    return tensors
