"""GGUF tensor descriptions, and whether their data lies inside the file."""

from dataclasses import dataclass
from math import prod

from tensorproof.reference.dtypes import GGML_DTYPES
from tensorproof.reference.errors import InvalidFile
from tensorproof.reference.gguf_cursor import Cursor
from tensorproof.reference.mapped import PAGE
from tensorproof.reference.records import DType
from tensorproof.reference.text import brief, counted

MAX_RANK = 64
MAX_NAME_BYTES = 2**20
GGML_RANK = 4
GGML_NAME_BYTES = 63
# Each run of retired type ids, under the rule that stands for it.
_RETIRED = {4: 4, 5: 4, 31: 31, 32: 31, 33: 31, 36: 36, 37: 36, 38: 36}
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


def read_description(cursor: Cursor) -> Description | None:
    """None if the tensor has a fault that leaves its size unknown."""
    name = _read_name(cursor)
    rank_field = cursor.position
    rank = cursor.unsigned(4, _CUT, "an extent count")
    if rank > MAX_RANK:
        reason = f"{brief(name)} claims {rank:,} extents; the limit is {MAX_RANK}"
        raise InvalidFile("gguf.dims.count-max", rank_field, reason)
    extents = [cursor.length(_CUT, "an extent") for _ in range(rank)]
    dtype = _read_dtype(cursor, name)
    if broken := dtype and _extent_fault(dtype, extents):
        reason = f"{brief(name)}, {dtype.name} with extents {brief(extents)}: {broken[1]}"
        cursor.fault(broken[0], rank_field + 4, reason)
    cursor.note("gguf.dims.five", rank_field, rank > GGML_RANK)
    cursor.note("gguf.dims.zero-first", rank_field, 0 in extents[:1])
    cursor.note("gguf.dims.zero-later", rank_field, 0 in extents[1:])
    offset_field = cursor.position
    offset = cursor.unsigned(8, "gguf.cut.in-offset", "a tensor offset")
    if broken or not dtype:
        return None
    return Description(name, dtype, tuple(reversed(extents)), offset, offset_field)


def _read_name(cursor: Cursor) -> str:
    start = cursor.position
    size = len(cursor.string(_CUT, "a tensor name"))
    if size > MAX_NAME_BYTES:
        raise InvalidFile("gguf.name.65", start, f"a tensor name has {size:,} bytes; the limit is 1 MiB")
    cursor.note("gguf.name.empty", start, size == 0)
    cursor.note("gguf.name.64" if size == 64 else "gguf.name.65", start, size > GGML_NAME_BYTES)
    return cursor.decode(cursor.position - size, cursor.position, "name")


def _read_dtype(cursor: Cursor, name: str) -> DType | None:
    number = cursor.unsigned(4, _CUT, "a tensor type")
    if number in GGML_DTYPES:
        return GGML_DTYPES[number]
    rule = f"gguf.type.id-{_RETIRED.get(number, 'max' if number >= 2**31 else 9999)}"
    state = "retired" if number in _RETIRED else "unknown"
    cursor.fault(rule, cursor.position - 4, f"{brief(name)} has the {state} tensor type {number}")
    return None


def _extent_fault(dtype: DType, extents: list[int]) -> tuple[str, str] | None:
    elements = prod(extents)
    if negatives := sum(extent >= 2**63 for extent in extents):
        rule = "gguf.dims.negative" if negatives == 1 else "gguf.dims.two-negatives"
        return rule, "an extent does not fit a signed 64-bit integer"
    if elements >= 2**64:
        rule = "gguf.dims.wrap-count" if elements % 2**64 else "gguf.dims.wrap-zero"
        return rule, "the element count does not fit 64 bits"
    if dtype.stored_bytes(extents) >= 2**64:
        return "gguf.dims.wrap-bytes", "the size does not fit 64 bits"
    if prod(extents[:1]) % dtype.elements:
        rule = "scalar" if not extents else "partial" if elements % dtype.elements else "spans-rows"
        return f"gguf.block.{rule}", f"a row must be whole blocks of {dtype.elements}"
    return None


def check_placement(cursor: Cursor, tensors: list[Description], alignment: int) -> int:
    """Check every offset against the alignment and the file's size. Returns where the data starts."""
    data_start = round_up(cursor.position, alignment)
    packed, is_cut = 0, False
    for tensor in tensors:
        if tensor.offset % alignment:
            reason = f"{brief(tensor.name)} has offset {tensor.offset:,}, no multiple of {alignment:,}"
            cursor.fault("gguf.offset.unaligned", tensor.offset_field, reason)
        if not is_cut and data_start + tensor.offset + tensor.size > len(cursor.file):
            fault = _absent_data(cursor, tensor, tensors, alignment, in_order=tensor.offset == packed)
            cursor.faults.add(fault)
            is_cut = fault.offset == len(cursor.file)
        packed = round_up(tensor.offset + tensor.size, alignment)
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
