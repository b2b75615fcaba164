"""The length prefix and JSON text of a safetensors file, before any meaning is given to it."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any, NoReturn

from tensorproof.reference.errors import InvalidFile

PREFIX = 8
MAX_HEADER_BYTES = 100_000_000
MAX_JSON_DEPTH = 64

# An object is the tuple of its pairs, so that duplicates stay visible and differ from a list.
Pairs = tuple[tuple[str, Any], ...]

_SPACE = " \t\n\r"
_SPACES = re.compile(r"[ \t\n\r]*")
_GAP = re.compile(r"[ \t\n\r:,]*")
# The optional closing quote keeps the scan linear on an unterminated string.
_NEXT_BRACKET = re.compile(rb'(?:[^][{}"]++|"(?:[^"\\]++|\\.)*+"?)*+(?:([\[{])|([\]}])|\Z)', re.DOTALL)


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is no JSON number")


_DECODER = json.JSONDecoder(object_pairs_hook=tuple, parse_constant=_refuse_constant)


@dataclass(frozen=True)
class JsonHeader:
    """The top-level members, and the `either` rules that their spelling touches."""

    text: str
    members: Pairs
    data_start: int
    disputed: dict[str, int]
    # Where each name and value that was passed so far starts in the text.
    _starts: list[int] = field(default_factory=list)

    def locate(self, index: int) -> int:
        """The file offset of a member's name. It parses again, though only once, so it is for errors."""
        starts = self._starts
        if not starts:
            starts.append(_skip(_GAP, self.text, self.text.index("{") + 1))
        while len(starts) <= 2 * index:
            starts.append(_skip(_GAP, self.text, _DECODER.raw_decode(self.text, starts[-1])[1]))
        return _file_offset(self.text, starts[2 * index])


def read_header(file: memoryview) -> JsonHeader:
    raw = file[PREFIX : PREFIX + _header_length(file)]
    _check_form(raw)
    # Bad UTF-8 is reported last: a length that takes in tensor data is the better explanation.
    text = str(raw, errors="surrogateescape")
    start = _skip(_SPACES, text, 0)
    try:
        members, end = _DECODER.raw_decode(text, start)
    except ValueError as error:
        _check_utf8(raw)
        raise _syntax_error(text, error) from None
    _check_padding(text, end)
    if not text.isascii():
        _check_utf8(raw)
    if not isinstance(members, tuple):
        rule = "st.json.top-array" if isinstance(members, list) else "st.json.top-null"
        raise InvalidFile(rule, PREFIX + start, "the header is not a JSON object")
    disputed = {"st.json.leading-space": PREFIX} if start else {}
    if text.count(" ", end) < len(text) - end:
        disputed["st.json.newline-padding"] = _file_offset(text, end)
    return JsonHeader(text, members, PREFIX + len(raw), disputed)


def _header_length(file: memoryview) -> int:
    if not file:
        raise InvalidFile("st.file.empty", 0, "the file is empty")
    if len(file) < PREFIX:
        raise InvalidFile("st.file.short-prefix", len(file), "the file ends inside the length prefix")
    if bytes(file[:23]) == b"version https://git-lfs":
        raise InvalidFile("st.file.lfs-pointer", 0, "this is a Git LFS pointer, not the file it points to")
    length, room = int.from_bytes(file[:PREFIX], "little"), len(file) - PREFIX
    if length == 0:
        raise InvalidFile("st.len.zero", 0, "the header length is 0")
    if length > room:
        rule = _overrun_rule(file, length)
        reason = f"the header length is {length:,}, but only {room:,} bytes follow"
        raise InvalidFile(rule, len(file) if rule.startswith("st.file") else 0, reason)
    if length > MAX_HEADER_BYTES:
        reason = f"the header length is {length:,}; the limit is {MAX_HEADER_BYTES:,}"
        raise InvalidFile("st.len.large", 0, reason)
    return length


def _overrun_rule(file: memoryview, length: int) -> str:
    """The likeliest reason for a header that runs past the end of the file."""
    room = len(file) - PREFIX
    if room == 0:
        return "st.file.prefix-only"
    if length == 2**64 - 1:
        return "st.len.max"
    if int.from_bytes(file[:PREFIX], "big") <= room:
        return "st.len.big-endian"
    if 0 < length % 2**32 <= room:
        return "st.len.high-bits"
    if length > MAX_HEADER_BYTES // 2:
        return "st.len.large"
    return "st.len.past-eof" if 0 in _depths(file[PREFIX:]) else "st.file.cut-in-header"


def _depths(raw: memoryview) -> Iterator[int]:
    """The nesting depth after each bracket outside a string."""
    return accumulate(1 if match[1] else -1 for match in _NEXT_BRACKET.finditer(raw) if match.lastindex)


def _check_form(raw: memoryview) -> None:
    start = bytes(raw[:3])
    if start.startswith((b"{\x00", b"\x00{", b"\xff\xfe", b"\xfe\xff")):
        raise InvalidFile("st.json.utf16", PREFIX, "the header is UTF-16, not UTF-8")
    if start == b"\xef\xbb\xbf":
        raise InvalidFile("st.json.bom", PREFIX, "the header starts with a byte order mark")
    if any(depth > MAX_JSON_DEPTH for depth in _depths(raw)):
        raise InvalidFile("st.json.deep", PREFIX, f"the header nests more than {MAX_JSON_DEPTH} deep")


def _check_utf8(raw: memoryview) -> None:
    try:
        str(raw, "utf-8")
    except UnicodeDecodeError as error:
        raise InvalidFile("st.json.bad-utf8", PREFIX + error.start, "the header is not UTF-8") from None


def _check_padding(text: str, end: int) -> None:
    rest = text[_skip(_SPACES, text, end) :]
    if not rest:
        return
    if not rest.strip("\0" + _SPACE):
        rule, what = "st.json.nul-padding", "zero bytes follow"
    elif rest[0] == "{":
        rule, what = "st.json.two-objects", "a second object follows"
    elif rest.isascii() and rest.rstrip(_SPACE).isprintable():
        rule, what = "st.json.trailing-text", "other text follows"
    else:
        rule, what = "st.len.into-data", "binary data follows"
    raise InvalidFile(rule, _file_offset(text, len(text) - len(rest)), f"{what} the JSON inside the header")


def _syntax_error(text: str, error: ValueError) -> InvalidFile:
    if not isinstance(error, json.JSONDecodeError):
        return InvalidFile("st.json.syntax", PREFIX, "the header holds NaN, Infinity or an endless number")
    before, here = text[: error.pos].rstrip(_SPACE), text[error.pos : error.pos + 1]
    if "control character" in error.msg:
        rule = "st.json.raw-control"
    elif "escape" in error.msg:
        rule = "st.json.bad-escape"
    elif not here or "Unterminated" in error.msg:
        rule = "st.len.short"
    elif here == "/":
        rule = "st.json.comment"
    elif "trailing comma" in error.msg or (here in "]}" and before.endswith(",")):
        rule = "st.json.trailing-comma"
    elif here.isdigit() and text[error.pos - 1] == "0":
        rule = "st.shape.leading-zero"
    else:
        rule = "st.json.syntax"
    return InvalidFile(rule, _file_offset(text, error.pos), f"the header is not JSON: {error.msg}")


def _skip(pattern: re.Pattern[str], text: str, position: int) -> int:
    gap = pattern.match(text, position)
    return gap.end() if gap else position


def _file_offset(text: str, position: int) -> int:
    return PREFIX + len(text[:position].encode(errors="surrogateescape"))
