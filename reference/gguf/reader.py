"""A strict, memory-mapped GGUF reader for versions 1 to 3 in both byte orders."""

import re

from tensorproof.reference.errors import InvalidFile
from tensorproof.reference.gguf.cursor import ByteOrder, Cursor
from tensorproof.reference.gguf.foreign import type_faults
from tensorproof.reference.gguf.tensors import MAX_NAME_BYTES, Description, check_placement, read_description
from tensorproof.reference.gguf.values import Metadata, Value, note_odd_items, plain, read_value
from tensorproof.reference.storage.faults import STRICT, Faults
from tensorproof.reference.storage.mapped import ForeignTensor, Reading, StrPath, map_file
from tensorproof.reference.tensors import Checkpoint, Tensor
from tensorproof.reference.text import brief

MAGIC = b"GGUF"
ALIGNMENT_KEY = "general.alignment"
QUANTIZATION_KEY = "general.quantization_version"
DEFAULT_ALIGNMENT = 32
MAX_COUNT = 2**24
_MAGIC_RULES = {MAGIC[::-1]: "reversed", b"tjgg": "legacy", b"lmgg": "legacy", b"fmgg": "legacy"}
_KEY_STYLE = re.compile(r"[a-z0-9_.-]+")


def load_gguf(path: StrPath) -> Checkpoint:
    """Check the whole header and map the tensors, unread. A bad file raises `InvalidFile`."""
    return read_gguf(map_file(path)).checkpoint


def read_gguf(file: memoryview, faults: Faults = STRICT) -> Reading:
    cursor = _open(file, faults)
    tensor_count, key_count = _read_count(cursor, "tensors"), _read_count(cursor, "keys")
    values = _read_values(cursor, key_count, tensor_count)
    alignment = _read_alignment(cursor, values.get(ALIGNMENT_KEY))
    descriptions, foreign = _read_descriptions(cursor, tensor_count)
    data_start = check_placement(cursor, descriptions, foreign, alignment)
    quantized = any(it.dtype.is_block for it in descriptions)
    cursor.note("gguf.block.no-quant-version", 0, quantized and QUANTIZATION_KEY not in values)
    # Items are looked at only now, so that a damaged length costs no memory.
    for value in values.values():
        note_odd_items(cursor, value)
    data = file[data_start:]
    return Reading(
        tensors={
            it.name: Tensor(it.dtype.name, it.shape, data[it.offset : it.offset + it.size], cursor.byteorder)
            for it in descriptions
        },
        offsets={it.name: data_start + it.offset for it in descriptions},
        metadata=Metadata(cursor, values),
        disputed=cursor.disputed,
        data_start=data_start,
        byteorder=cursor.byteorder,
        version=cursor.version,
        alignment=alignment,
        foreign=foreign,
    )


def _open(file: memoryview, faults: Faults) -> Cursor:
    magic = bytes(file[:4])
    if not magic:
        raise InvalidFile("gguf.cut.empty", 0, "the file is empty")
    if not MAGIC.startswith(magic):
        rule = f"gguf.magic.{_MAGIC_RULES.get(magic, 'wrong')}"
        raise InvalidFile(rule, 0, f"the file starts with {brief(bytes(file[:24]))}, not with GGUF")
    if len(file) <= 8:
        rule = "gguf.cut.in-magic" if len(file) < 4 else "gguf.cut.after-version"
        raise InvalidFile(rule, len(file), "the file ends before its counts")
    byteorder: ByteOrder = "big" if bytes(file[4:6]) == b"\0\0" else "little"
    version = int.from_bytes(file[4:8], byteorder)
    if version not in (1, 2, 3):
        rule = "gguf.version.high-bits" if version >= 2**16 else f"gguf.version.{min(version, 4)}"
        raise InvalidFile(rule, 4, f"unknown version {version}")
    cursor = Cursor(file, byteorder, version, faults)
    cursor.note("gguf.version.1", 4, version == 1)
    cursor.note("gguf.endian.big", 4, byteorder == "big")
    return cursor


def _read_count(cursor: Cursor, what: str) -> int:
    start = cursor.position
    count = cursor.length("gguf.cut.in-counts", f"the count of {what}")
    if count <= MAX_COUNT:
        return count
    if cursor.byteorder == "big" and int.from_bytes(cursor.file[start : cursor.position], "little") < 2**16:
        raise InvalidFile("gguf.endian.mixed", start, "the version is big-endian, but the counts are not")
    size = "max" if count >= 2**63 else "high-bits" if count >= 2**32 else "large"
    reason = f"the file claims {count:,} {what}; the limit is {MAX_COUNT:,}"
    raise InvalidFile(f"gguf.count.{what}-{size}", start, reason)


def _check_more(cursor: Cursor, what: str, found: int, count: int) -> None:
    if not cursor.remaining:
        reason = f"the file ends after {found:,} of {count:,} {what}"
        raise InvalidFile(f"gguf.count.{what}-plus-one", cursor.position, reason)


def _read_values(cursor: Cursor, count: int, tensor_count: int) -> dict[str, Value]:
    values: dict[str, Value] = {}
    for index in range(count):
        _check_more(cursor, "keys", index, count)
        start = cursor.position
        key = _read_key(cursor)
        if key in values:
            cursor.fault("gguf.key.duplicate", start, f"the key {brief(key)} appears twice")
        values[key] = read_value(cursor, is_last=index == count - 1 and not tensor_count)
    return values


def _read_key(cursor: Cursor) -> str:
    start = cursor.position
    size = len(cursor.string("gguf.cut.in-key", "a key", wrapped_rule="gguf.key.len-max"))
    if size == 0:
        raise InvalidFile("gguf.key.empty", start, "a key is empty")
    if size > MAX_NAME_BYTES:
        raise InvalidFile("gguf.key.too-long", start, f"a key has {size:,} bytes; the limit is 1 MiB")
    key = cursor.decode(cursor.position - size, cursor.position, "key")
    cursor.note("gguf.key.too-long", start, size >= 2**16)
    cursor.note(
        "gguf.key.style" if key.isascii() else "gguf.key.non-ascii", start, not _KEY_STYLE.fullmatch(key)
    )
    return key


def _read_alignment(cursor: Cursor, value: Value | None) -> int:
    if value is None:
        return DEFAULT_ALIGNMENT
    if value.count is not None or value.type not in ("u32", "u64"):
        rule, stored = ("string", value.type) if value.count is None else ("array", "an array")
        raise InvalidFile(f"gguf.align.{rule}", value.start, f"the alignment is stored as {stored}, not u32")
    alignment: int = plain(cursor, value)
    power_of_two = alignment.bit_count() == 1
    if alignment == 0:
        raise InvalidFile("gguf.align.0", value.start, "the alignment is 0")
    if alignment % 8 and not power_of_two:
        reason = f"the alignment {alignment:,} is neither a multiple of 8 nor a power of two"
        cursor.fault("gguf.align.7", value.start, reason)
    cursor.note("gguf.align.u64", value.start, value.type == "u64")
    cursor.note("gguf.align.1", value.start, power_of_two and alignment < 8)
    cursor.note("gguf.align.24", value.start, not power_of_two and alignment % 8 == 0)
    return alignment


def _read_descriptions(cursor: Cursor, count: int) -> tuple[list[Description], list[ForeignTensor]]:
    found: dict[str, Description | ForeignTensor] = {}
    foreign: list[ForeignTensor] = []
    try:
        for index in range(count):
            _check_more(cursor, "tensors", index, count)
            start = cursor.position
            tensor = read_description(cursor)
            if isinstance(tensor, ForeignTensor):
                foreign.append(tensor)
            if tensor and found.setdefault(tensor.name, tensor) is not tensor:
                reason = f"the tensor name {brief(tensor.name)} appears twice"
                cursor.fault("gguf.name.duplicate", start, reason)
    finally:
        # Also when the header ends early.
        for fault in type_faults((None, tensor) for tensor in foreign):
            cursor.faults.add(fault)
    return [tensor for tensor in found.values() if isinstance(tensor, Description)], foreign
