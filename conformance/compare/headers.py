"""What a file's header says, taken at its word: entries may repeat, or describe what the file lacks.

The reference's readers refuse such files. This is only given generated files and valid ones.
"""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from tensorproof.reference.dtypes.table import DTYPES, GGML_DTYPES
from tensorproof.reference.errors import InvalidFile
from tensorproof.reference.gguf.cursor import ByteOrder, Cursor
from tensorproof.reference.gguf.reader import ALIGNMENT_KEY, DEFAULT_ALIGNMENT
from tensorproof.reference.gguf.tensors import round_up
from tensorproof.reference.gguf.values import plain, read_value
from tensorproof.reference.safetensors.header import PREFIX
from tensorproof.reference.storage.faults import STRICT
from tensorproof.reference.tensors import Tensor

_CUT = "gguf.cut.in-info"


@dataclass(frozen=True)
class Entry:
    """A tensor as it is described. `dtype` is None for a type that the format does not have."""

    name: str
    dtype: str | None
    shape: tuple[int, ...]
    relative_offset: int

    @property
    def described(self) -> Tensor:
        return Tensor(self.dtype or "", self.shape, None)


@dataclass(frozen=True, kw_only=True, eq=False)
class Header:
    """`end` is where GGUF's padding begins. Only GGUF has an `alignment`, and `repeated_keys`."""

    file: memoryview
    entries: list[Entry]
    end: int
    data_start: int
    alignment: int | None = None
    # The values of the keys that come more than once, in order.
    repeated_keys: dict[str, list[Any]] = field(default_factory=dict)


def read_headers(format_name: str, files: Iterable[bytes | memoryview]) -> list[Header]:
    """The headers of those files that have one which can be followed to its end."""
    read = _read_gguf if format_name == "gguf" else _read_safetensors
    headers = []
    for file in files:
        try:
            headers.append(read(memoryview(file)))
        except (InvalidFile, ValueError, TypeError, KeyError):
            continue
    return headers


def entries_by_name(headers: Iterable[Header]) -> dict[str, list[tuple[Header, Entry]]]:
    """Every copy of each name with the header that holds it, in the order of the files."""
    copies: dict[str, list[tuple[Header, Entry]]] = {}
    for header in headers:
        for entry in header.entries:
            copies.setdefault(entry.name, []).append((header, entry))
    return copies


def _read_gguf(file: memoryview) -> Header:
    byteorder: ByteOrder = "big" if bytes(file[4:6]) == b"\0\0" else "little"
    cursor = Cursor(file, byteorder, int.from_bytes(file[4:8], byteorder), STRICT)
    tensor_count, key_count = cursor.length(_CUT, "a count"), cursor.length(_CUT, "a count")
    values: dict[str, list[Any]] = {}
    for _ in range(key_count):
        values.setdefault(_text(cursor), []).append(read_value(cursor, is_last=False))
    entries = [_gguf_entry(cursor) for _ in range(tensor_count)]
    alignment = plain(cursor, values[ALIGNMENT_KEY][0]) if ALIGNMENT_KEY in values else DEFAULT_ALIGNMENT
    return Header(
        file=file,
        entries=entries,
        end=cursor.position,
        data_start=round_up(cursor.position, alignment),
        alignment=alignment,
        repeated_keys={
            key: [plain(cursor, value) for value in copies]
            for key, copies in values.items()
            if len(copies) > 1
        },
    )


def _gguf_entry(cursor: Cursor) -> Entry:
    name = _text(cursor)
    extents = [cursor.length(_CUT, "an extent") for _ in range(cursor.unsigned(4, _CUT, "a rank"))]
    dtype = GGML_DTYPES.get(cursor.unsigned(4, _CUT, "a type"))
    offset = cursor.unsigned(8, _CUT, "an offset")
    return Entry(name, dtype.name if dtype else None, tuple(reversed(extents)), offset)


def _text(cursor: Cursor) -> str:
    return str(cursor.string(_CUT, "a name"), "utf-8", "surrogateescape")


def _read_safetensors(file: memoryview) -> Header:
    end = PREFIX + int.from_bytes(file[:PREFIX], "little")
    # Objects become tuples of pairs, which keep a repeated name.
    members = json.loads(bytes(file[PREFIX:end]), object_pairs_hook=tuple)
    entries = [_safetensors_entry(name, fields) for name, fields in members if name != "__metadata__"]
    return Header(file=file, entries=entries, end=end, data_start=end)


def _safetensors_entry(name: str, fields: Any) -> Entry:
    """The official library also takes the three fields as a list, and the dtype as an object's one key."""
    if isinstance(fields, tuple):
        fields = [dict(fields)[key] for key in ("dtype", "shape", "data_offsets")]
    dtype, shape, (begin, _) = fields
    if isinstance(dtype, tuple):
        (dtype,) = dict(dtype)
    if not isinstance(dtype, str):
        raise TypeError(dtype)
    return Entry(name, dtype if dtype in DTYPES else None, tuple(map(int, shape)), begin)
