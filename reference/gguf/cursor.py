"""Bounds-checked reading of the numbers and strings in a GGUF header."""

from struct import Struct
from typing import Literal

from tensorproof.reference.errors import InvalidFile
from tensorproof.reference.storage.faults import Faults
from tensorproof.reference.text import counted

MAX_STRING_BYTES = 2**30

ByteOrder = Literal["little", "big"]


class Cursor:
    """A position in a file whose byte order and version are known."""

    def __init__(self, file: memoryview, byteorder: ByteOrder, version: int, faults: Faults) -> None:
        self.file = file
        self.position = 8
        self.version = version
        self.faults = faults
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

    def fault(self, rule: str, offset: int, reason: str) -> None:
        """Report a fault after which the next field can still be found."""
        self.faults.add(InvalidFile(rule, offset, reason))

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
        """The text of a key or name. Bytes that are not UTF-8 survive as lone surrogates."""
        data = bytes(self.file[start:end])
        self.note_odd_text(data, start, kind)
        return data.decode(errors="surrogateescape")

    def note_odd_text(self, data: bytes | bytearray, start: int, kind: str) -> None:
        try:
            data.decode()
        except UnicodeDecodeError as error:
            self.note(f"gguf.{kind}.bad-utf8", start + error.start)
        if (nul := data.find(0)) >= 0:
            self.note("gguf.key.style" if kind == "key" else f"gguf.{kind}.nul", start + nul)
