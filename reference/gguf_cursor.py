"""Bounds-checked reading of the numbers and strings in a GGUF header."""

from struct import Struct
from typing import Literal

from tensorproof.reference.errors import InvalidFile
from tensorproof.reference.text import counted

MAX_STRING_BYTES = 2**30

ByteOrder = Literal["little", "big"]


class Cursor:
    """A position in a file whose byte order and version are known."""

    def __init__(self, file: memoryview, position: int, byteorder: ByteOrder, version: int) -> None:
        self.file = file
        self.position = position
        self.byteorder = byteorder
        self.prefix = "<" if byteorder == "little" else ">"
        self.length_format = Struct(self.prefix + ("I" if version == 1 else "Q"))
        self.disputed: dict[str, int] = {}

    @property
    def remaining(self) -> int:
        return len(self.file) - self.position

    def note(self, rule: str, offset: int, touched: bool = True) -> None:
        """Record that the file does something on which sound loaders disagree."""
        if touched:
            self.disputed.setdefault(rule, offset)

    def take(self, size: int, rule: str, what: str) -> memoryview:
        """The next bytes. `rule` is the one broken if the file ends first."""
        if size > self.remaining:
            reason = f"{what} needs {counted(size, 'byte')}, but the file ends after {self.remaining:,}"
            raise InvalidFile(rule, self.position, reason)
        self.position += size
        return self.file[self.position - size : self.position]

    def unsigned(self, size: int, rule: str, what: str) -> int:
        return int.from_bytes(self.take(size, rule, what), self.byteorder)

    def length(self, rule: str, what: str) -> int:
        """A count, length or extent: 32 bits wide in version 1 and 64 since."""
        return self.unsigned(self.length_format.size, rule, what)

    def string(self, rule: str, what: str, wrapped_rule: str = "gguf.string.len-max") -> memoryview:
        start = self.position
        size = self.length(rule, f"the length of {what}")
        if size > MAX_STRING_BYTES or size > max(self.remaining, MAX_STRING_BYTES // 2):
            reason = f"{what} claims {size:,} bytes; {self.remaining:,} remain and the limit is 1 GiB"
            raise InvalidFile(wrapped_rule if size >= 2**63 else "gguf.string.len-large", start, reason)
        return self.take(size, rule, what)

    def decode(self, start: int, end: int, kind: str) -> str:
        """The text of a key, name or string. Bytes that are not UTF-8 survive as lone surrogates."""
        try:
            text = str(self.file[start:end], "utf-8")
        except UnicodeDecodeError:
            self.note(f"gguf.{kind}.bad-utf8", start)
            text = str(self.file[start:end], "utf-8", "surrogateescape")
        if "\0" in text:
            self.note("gguf.key.style" if kind == "key" else f"gguf.{kind}.nul", start)
        return text
