"""Huge files that take almost no disk: their tensors are zeros, but for marks that differ everywhere."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

from tensorproof.generators.builders.gguf import ARCHITECTURE, Entry, GgufFile
from tensorproof.generators.builders.safetensors import SafetensorsFile, to_json
from tensorproof.generators.builders.tree import Sparse
from tensorproof.generators.contents import tensor
from tensorproof.reference.dtypes.table import DTYPES
from tensorproof.reference.tensors import Tensor

MARK_BYTES = 256
_MARK_SPACING = 2**26


@dataclass(frozen=True)
class Marked:
    """A tensor of zeros, but for `marks` at their byte offsets."""

    dtype: str
    shape: tuple[int, ...]
    marks: Mapping[int, bytes]

    @property
    def size(self) -> int:
        return DTYPES[self.dtype].stored_bytes(self.shape)

    def window(self, start: int, end: int) -> bytes:
        data = bytearray(end - start)
        for at, mark in self.marks.items():
            if (first := max(at, start)) < (last := min(at + len(mark), end)):
                data[first - start : last - start] = mark[first - at : last - at]
        return bytes(data)


def marked(name: str, dtype: str, shape: tuple[int, ...]) -> Marked:
    """Marks lie at both ends, and on both sides of every multiple of 64 MiB. A small tensor is all mark."""
    size, item = DTYPES[dtype].stored_bytes(shape), DTYPES[dtype].bits // 8
    if size < _MARK_SPACING:
        return Marked(dtype, shape, {0: tensor(dtype, shape, name).data})
    middles = range(_MARK_SPACING, size - 2 * MARK_BYTES, _MARK_SPACING)
    starts = [0, *(middle - MARK_BYTES // 2 for middle in middles), size - MARK_BYTES]
    return Marked(
        dtype, shape, {it: tensor(dtype, (MARK_BYTES // item,), f"{name} {it}").data for it in starts}
    )


def _offsets(tensors: Mapping[str, Marked]) -> list[int]:
    """Every size here is a multiple of the alignment, so both formats pack the tensors alike."""
    offsets = [0]
    for it in tensors.values():
        offsets.append(offsets[-1] + it.size)
    return offsets


def _with_data(header: bytes, tensors: Mapping[str, Marked]) -> Sparse:
    *starts, end = (len(header) + offset for offset in _offsets(tensors))
    placed = zip(starts, tensors.values(), strict=True)
    return Sparse(
        end, {0: header} | {start + at: mark for start, it in placed for at, mark in it.marks.items()}
    )


def sparse_safetensors(tensors: Mapping[str, Marked]) -> Sparse:
    file = SafetensorsFile({name: Tensor(it.dtype, it.shape, b"") for name, it in tensors.items()})
    # Finding each member by its name would take seconds for thousands of tensors.
    for member, span in zip(file.members, pairwise(_offsets(tensors)), strict=True):
        assert isinstance(member.value, dict)
        member.value["data_offsets"] = to_json(span)
    return _with_data(file.build(), tensors)


def sparse_gguf(tensors: Mapping[str, Marked], metadata: Sequence[Entry] = (ARCHITECTURE,)) -> Sparse:
    image = GgufFile(
        [(name, Tensor(it.dtype, it.shape, b"")) for name, it in tensors.items()], metadata
    ).build()
    for index, offset in enumerate(_offsets(tensors)[:-1]):
        image = image.derive(image.patch(f"tensor[{index}].offset", offset))
    return _with_data(image, tensors)
