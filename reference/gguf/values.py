"""GGUF metadata values. Reading only finds their bytes; `plain` turns them into Python objects."""

import struct
from array import array
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from tensorproof.reference.errors import InvalidFile
from tensorproof.reference.gguf.cursor import MAX_STRING_BYTES, Cursor

MAX_ARRAY_DEPTH = 64
MAX_ARRAY_ITEMS = 2**26

# In order of type id, with the `struct` code of each type of fixed size.
VALUE_TYPES = {
    "u8": "B",
    "i8": "b",
    "u16": "H",
    "i16": "h",
    "u32": "I",
    "i32": "i",
    "f32": "f",
    "bool": "B",
    "string": "",
    "array": "",
    "u64": "Q",
    "i64": "q",
    "f64": "d",
}
_TYPE_NAMES = tuple(VALUE_TYPES)


@dataclass(frozen=True, slots=True)
class Value:
    """`count` items of one type from `start`; a count of None is a lone item and no array.

    `parts` holds the end of each string, or the inner arrays.
    """

    type: str
    start: int
    count: int | None
    parts: Any = ()


def read_value(cursor: Cursor, is_last: bool) -> Value:
    """`is_last` says that nothing follows in the header, so that a short value means a cut file."""
    kind = _read_type(cursor, "gguf.cut.in-key")
    start = cursor.position
    if kind == "array":
        return _read_array(cursor, "gguf.cut.in-last-array" if is_last else "gguf.array.len-past-eof", 1)
    if kind == "string":
        cursor.string("gguf.cut.in-last-string" if is_last else "gguf.string.len-past-eof", "a string")
        return Value(kind, start, None, [cursor.position])
    cursor.take(struct.calcsize(VALUE_TYPES[kind]), "gguf.cut.in-key", f"a {kind} value")
    return Value(kind, start, None)


class Metadata(Mapping[str, Any]):
    """A file's values as plain objects, each made when it is asked for. `stored` has their types."""

    def __init__(self, cursor: Cursor, stored: dict[str, Value]) -> None:
        self.cursor = cursor
        self.stored = stored

    def __getitem__(self, key: str) -> Any:
        return plain(self.cursor, self.stored[key])

    def __contains__(self, key: object) -> bool:
        return key in self.stored

    def __iter__(self) -> Iterator[str]:
        return iter(self.stored)

    def __len__(self) -> int:
        return len(self.stored)


def plain(cursor: Cursor, value: Value, limit: int = MAX_ARRAY_ITEMS) -> Any:
    """The value as int, float, bool, str or list, with at most `limit` items of each array."""
    count = 1 if value.count is None else min(value.count, limit)
    items: list[Any]
    if value.type == "array":
        items = [plain(cursor, inner, limit) for inner in value.parts[:count]]
    elif value.type == "string":
        items = _strings(cursor, value.start, value.parts[:count])
    else:
        code = "?" if value.type == "bool" else VALUE_TYPES[value.type]
        items = list(struct.unpack_from(f"{cursor.prefix}{count}{code}", cursor.file, value.start))
    return items[0] if value.count is None else items


def note_odd_items(cursor: Cursor, value: Value) -> None:
    """Note the text and the booleans that loaders read differently, without an object for each item."""
    if value.type == "array":
        for inner in value.parts:
            note_odd_items(cursor, inner)
    elif value.type == "bool":
        stored = cursor.file[value.start :][: 1 if value.count is None else value.count]
        cursor.note("gguf.value.bool-2", value.start, bool(bytes(stored).translate(None, b"\0\1")))
    elif value.type == "string" and value.parts:
        text = _as_one_text(cursor, value.start, value.parts, filler=ord(" "))
        cursor.note_odd_text(text, value.start + cursor.length_format.size, "string")


def _strings(cursor: Cursor, start: int, ends: Any) -> list[str]:
    skip = cursor.length_format.size
    if len(ends) > 1:
        # A vocabulary is decoded several times faster at one go, which takes strings without a NUL.
        text = _as_one_text(cursor, start, ends, filler=0)
        if len(text) - np.count_nonzero(np.frombuffer(text, np.uint8)) == skip * (len(ends) - 1):
            return text.decode(errors="surrogateescape").split("\0" * skip)
    spans = pairwise([start, *ends])
    return [str(cursor.file[begin + skip : end], "utf-8", "surrogateescape") for begin, end in spans]


def _as_one_text(cursor: Cursor, start: int, ends: Any, filler: int) -> bytearray:
    """The bytes of the strings, with the filler in place of each byte of the lengths between them."""
    skip = cursor.length_format.size
    text = bytearray(cursor.file[start + skip : ends[-1]])
    if len(ends) > 1:
        lengths = np.frombuffer(ends, np.int64)[:-1] - (start + skip)
        for byte in range(skip):
            np.frombuffer(text, np.uint8)[byte:][lengths] = filler
    return text


def _read_type(cursor: Cursor, cut_rule: str, in_array: bool = False) -> str:
    start = cursor.position
    number = cursor.unsigned(4, cut_rule, "a value type")
    if number < len(_TYPE_NAMES):
        return _TYPE_NAMES[number]
    if in_array:
        empty = cursor.length(cut_rule, "an array length") == 0
        rule = "gguf.array.bad-type-empty" if empty else "gguf.array.bad-type"
    else:
        rule = "gguf.value.type-max" if number >= 2**31 else "gguf.value.type-13"
    raise InvalidFile(rule, start, f"unknown value type {number}")


def _read_array(cursor: Cursor, cut_rule: str, depth: int) -> Value:
    if depth > MAX_ARRAY_DEPTH:
        reason = f"arrays nest more than {MAX_ARRAY_DEPTH} deep"
        raise InvalidFile("gguf.array.nested-deep", cursor.position, reason)
    kind = _read_type(cursor, cut_rule, in_array=True)
    count = _read_count(cursor, kind, cut_rule)
    start = cursor.position
    if kind == "string":
        return Value(kind, start, count, _string_ends(cursor, count, cut_rule))
    if kind == "array":
        cursor.note("gguf.array.nested", start)
        return Value(kind, start, count, [_read_array(cursor, cut_rule, depth + 1) for _ in range(count)])
    cursor.take(count * struct.calcsize(VALUE_TYPES[kind]), cut_rule, f"an array of {count:,} {kind}")
    return Value(kind, start, count)


def _read_count(cursor: Cursor, kind: str, cut_rule: str) -> int:
    start = cursor.position
    count = cursor.length(cut_rule, "an array length")
    if count > MAX_ARRAY_ITEMS:
        if count >= 2**61:
            rule = "gguf.array.len-max" if count >= 2**63 else "gguf.array.len-wrap"
        else:
            rule = "gguf.array.len-strings" if kind == "string" else "gguf.array.len-large"
        raise InvalidFile(rule, start, f"an array claims {count:,} items; the limit is {MAX_ARRAY_ITEMS:,}")
    if not VALUE_TYPES[kind] and count * cursor.length_format.size > cursor.remaining:
        reason = f"an array claims {count:,} items, but the file ends after {cursor.remaining:,} bytes"
        raise InvalidFile(cut_rule, start, reason)
    return count


def _string_ends(cursor: Cursor, count: int, cut_rule: str) -> "array[int]":
    """Vocabularies have hundreds of thousands of strings, so this loop avoids the cursor's methods."""
    file, position, ends = cursor.file, cursor.position, array("Q")
    unpack, skip = cursor.length_format.unpack_from, cursor.length_format.size
    file_size = len(file)
    for _ in range(count):
        size = unpack(file, position)[0] if position + skip <= file_size else file_size
        if size > MAX_STRING_BYTES or position + skip + size > file_size:
            cursor.position = position
            cursor.string(cut_rule, "a string in an array")  # raises, and names the cause
        position += skip + size
        ends.append(position)
    cursor.position = position
    return ends
