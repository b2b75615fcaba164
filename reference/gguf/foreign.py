"""GGUF tensor types that ggml does not have. A fork's model has hundreds of tensors of a few such types."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from tensorproof.reference.errors import InvalidFile
from tensorproof.reference.storage.mapped import ForeignTensor
from tensorproof.reference.text import brief

TYPE_RULE = "gguf.type.id-"
# Each run of retired type ids, under the rule that stands for it.
_RETIRED = {4: 4, 5: 4, 31: 31, 32: 31, 33: 31, 36: 36, 37: 36, 38: 36}


def type_fault(
    name: str, number: int, offset: int, count: int | None = None, path: Path | None = None
) -> InvalidFile:
    """The fault of all tensors of one type, placed at the first. `count` is None if they were not counted."""
    rule = f"{TYPE_RULE}{_RETIRED.get(number, 'max' if number >= 2**31 else 9999)}"
    kind = f"the {'retired' if number in _RETIRED else 'unknown'} tensor type {number}"
    if count is None:
        return InvalidFile(rule, offset, f"{brief(name)} has {kind}", path)
    if count == 1:
        return InvalidFile(rule, offset, f"1 tensor has {kind}: {brief(name)}", path)
    return InvalidFile(rule, offset, f"{count:,} tensors have {kind}, the first {brief(name)}", path)


def type_faults(tensors: Iterable[tuple[Path | None, ForeignTensor]]) -> list[InvalidFile]:
    """One fault for each type. Each tensor comes with the file that holds it, if that is known."""
    counts: Counter[int] = Counter()
    firsts: dict[int, tuple[Path | None, ForeignTensor]] = {}
    for path, tensor in tensors:
        counts[tensor.type_number] += 1
        firsts.setdefault(tensor.type_number, (path, tensor))
    return [
        type_fault(tensor.name, number, tensor.type_field, counts[number], path)
        for number, (path, tensor) in firsts.items()
    ]
