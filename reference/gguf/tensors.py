"""GGUF tensor descriptions, and whether their data lies inside the file."""

from dataclasses import dataclass
from math import prod

from tensorproof.reference.dtypes.records import DType
from tensorproof.reference.dtypes.table import GGML_DTYPES
from tensorproof.reference.errors import InvalidFile
from tensorproof.reference.gguf.cursor import Cursor
from tensorproof.reference.gguf.foreign import type_fault
from tensorproof.reference.storage.mapped import PAGE, ForeignTensor
from tensorproof.reference.text import brief, counted

MAX_RANK = 64
MAX_NAME_BYTES = 2**20
GGML_RANK = 4
GGML_NAME_BYTES = 63
_CUT = "gguf.cut.in-info"


@dataclass(frozen=True)
class Description:
    """One tensor. `shape` is row-major, and `offset_field` is where its offset is stored."""

    name: str
    dtype: DType
    shape: tuple[int, ...]
    offset: int
    offset_field: int

    @property
    def size(self) -> int:
        return self.dtype.stored_bytes(self.shape)


def round_up(size: int, alignment: int) -> int:
    return size + -size % alignment


def read_description(cursor: Cursor) -> Description | ForeignTensor | None:
    """None if the tensor's extents have a fault. The caller counts foreign types, and reports them."""
    name = _read_name(cursor)
    rank_field = cursor.position
    rank = cursor.unsigned(4, _CUT, "an extent count")
    if rank > MAX_RANK:
        reason = f"{brief(name)} claims {rank:,} extents; the limit is {MAX_RANK}"
        raise InvalidFile("gguf.dims.count-max", rank_field, reason)
    extents = [cursor.length(_CUT, "an extent") for _ in range(rank)]
    type_field = cursor.position
    number = cursor.unsigned(4, _CUT, "a tensor type")
    dtype = GGML_DTYPES.get(number)
    broken = _extent_fault(dtype, extents)
    # Only a tensor that can be listed is left to the caller.
    if dtype is None and (broken or cursor.remaining < 8 or not cursor.faults.tolerant):
        cursor.faults.add(type_fault(name, number, type_field))
    elif dtype and broken:
        reason = f"{brief(name)}, {dtype.name} with extents {brief(extents)}: {broken[1]}"
        cursor.fault(broken[0], rank_field + 4, reason)
    cursor.note("gguf.dims.five", rank_field, rank > GGML_RANK)
    cursor.note("gguf.dims.zero-first", rank_field, 0 in extents[:1])
    cursor.note("gguf.dims.zero-later", rank_field, 0 in extents[1:])
    offset_field = cursor.position
    offset = cursor.unsigned(8, "gguf.cut.in-offset", "a tensor offset")
    shape = tuple(reversed(extents))
    if broken:
        return None
    if dtype is None:
        return ForeignTensor(name=name, type_number=number, shape=shape, offset=offset, type_field=type_field)
    return Description(name, dtype, shape, offset, offset_field)


def _read_name(cursor: Cursor) -> str:
    start = cursor.position
    size = len(cursor.string(_CUT, "a tensor name"))
    if size > MAX_NAME_BYTES:
        raise InvalidFile("gguf.name.65", start, f"a tensor name has {size:,} bytes; the limit is 1 MiB")
    cursor.note("gguf.name.empty", start, size == 0)
    cursor.note("gguf.name.64" if size == 64 else "gguf.name.65", start, size > GGML_NAME_BYTES)
    return cursor.decode(cursor.position - size, cursor.position, "name")


def _extent_fault(dtype: DType | None, extents: list[int]) -> tuple[str, str] | None:
    elements = prod(extents)
    if negatives := sum(extent >= 2**63 for extent in extents):
        rule = "gguf.dims.negative" if negatives == 1 else "gguf.dims.two-negatives"
        return rule, "an extent does not fit a signed 64-bit integer"
    if elements >= 2**64:
        rule = "gguf.dims.wrap-count" if elements % 2**64 else "gguf.dims.wrap-zero"
        return rule, "the element count does not fit 64 bits"
    if dtype is None:
        return None
    if dtype.stored_bytes(extents) >= 2**64:
        return "gguf.dims.wrap-bytes", "the size does not fit 64 bits"
    if prod(extents[:1]) % dtype.elements:
        rule = "scalar" if not extents else "partial" if elements % dtype.elements else "spans-rows"
        return f"gguf.block.{rule}", f"a row must be whole blocks of {dtype.elements}"
    return None


def check_placement(
    cursor: Cursor, tensors: list[Description], foreign: list[ForeignTensor], alignment: int
) -> int:
    """Check every offset against the alignment and the file's size. Returns where the data starts."""
    data_start = round_up(cursor.position, alignment)
    packed, is_cut = 0, False
    for tensor in tensors:
        if tensor.offset % alignment:
            reason = f"{brief(tensor.name)} has offset {tensor.offset:,}, no multiple of {alignment:,}"
            cursor.fault("gguf.offset.unaligned", tensor.offset_field, reason)
        if not is_cut and data_start + tensor.offset + tensor.size > len(cursor.file):
            # A foreign tensor may fill the gap before this one.
            in_order = tensor.offset == packed or any(
                packed == other.offset < tensor.offset for other in foreign
            )
            fault = _absent_data(cursor, tensor, tensors, alignment, in_order)
            cursor.faults.add(fault)
            is_cut = fault.offset == len(cursor.file)
        packed = round_up(tensor.offset + tensor.size, alignment)
    absent = [tensor for tensor in foreign if data_start + tensor.offset > len(cursor.file)]
    if absent and not is_cut:
        reason = f"the file ends before the data of tensor {brief(absent[0].name)}"
        cursor.fault("gguf.cut.last-tensor", len(cursor.file), reason)
    if not cursor.faults.found:
        _note_layout(cursor, tensors, alignment)
    return data_start


def _note_layout(cursor: Cursor, tensors: list[Description], alignment: int) -> None:
    data_start, packed = round_up(cursor.position, alignment), 0
    for tensor in tensors:
        rule = "gguf.offset.gap" if tensor.offset > packed else "gguf.offset.overlap"
        cursor.note(rule, tensor.offset_field, tensor.offset != packed)
        packed = round_up(tensor.offset + tensor.size, alignment)
    end = data_start + max((round_up(it.offset + it.size, alignment) for it in tensors), default=0)
    cursor.note("gguf.tail.no-final-padding", len(cursor.file), bool(tensors) and len(cursor.file) < end)
    cursor.note("gguf.tail.extra-bytes", end, len(cursor.file) > end)
    cursor.note("gguf.align.nonzero-padding", cursor.position, _dirty_padding(cursor, data_start))


def _dirty_padding(cursor: Cursor, data_start: int) -> bool:
    return any(cursor.file[cursor.position : data_start][:PAGE])


def _absent_data(
    cursor: Cursor, tensor: Description, tensors: list[Description], alignment: int, in_order: bool
) -> InvalidFile:
    """Blame the offset, the extents or a cut, whichever explains the file best."""
    file_size, data_start = len(cursor.file), round_up(cursor.position, alignment)
    room = file_size - data_start
    name = brief(tensor.name)
    if not in_order and tensor.size <= room:
        fits = tensor.offset % 2**32 + tensor.size <= room
        rule = "wrap" if tensor.offset >= 2**63 else "high-bits" if fits else "past-eof"
        reason = f"{name} has offset {tensor.offset:,}, but the data has {room:,} bytes"
        return InvalidFile(f"gguf.offset.{rule}", tensor.offset_field, reason)
    if max(tensor.shape, default=0) >= 2**32 or tensor.size >= 2**40:
        low = tensor.dtype.stored_bytes([extent % 2**32 for extent in tensor.shape])
        rule = "wrap32" if 0 < low <= room - tensor.offset else "beyond-file"
        reason = f"{name} claims {tensor.size:,} bytes, but the file has {file_size:,}"
        return InvalidFile(f"gguf.dims.{rule}", tensor.offset_field - 4, reason)
    missing = max(other.offset + other.size for other in tensors) - room
    if room < 0 and alignment > max(file_size, PAGE):
        rule = "gguf.align.beyond-file"
    elif room <= 0:
        rule = "gguf.cut.before-padding" if room else "gguf.cut.at-data"
    elif missing == data_start - cursor.position and _dirty_padding(cursor, data_start):
        rule = "gguf.align.no-header-padding"
    elif missing in (1, tensor.dtype.bits // 8):
        rule = "gguf.cut.one-byte" if missing == 1 else "gguf.cut.one-element"
    else:
        rule = "gguf.cut.pages" if missing > PAGE else "gguf.cut.last-tensor"
    return InvalidFile(rule, file_size, f"the file lacks {counted(missing, 'byte')}, from tensor {name} on")
