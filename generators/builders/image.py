"""The bytes of a built file, with where each field lies and what a loader should find."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from tensorproof.reference.tensors import Tensor


@dataclass(frozen=True)
class Expected:
    """A file's contents. If `partial`, the file holds more, whose reading is not settled.

    `more_metadata` says that of the metadata alone. `alternatives` are other readings that are as good.
    """

    tensors: Mapping[str, Tensor] = field(default_factory=dict)
    metadata: Mapping[str, Any] = field(default_factory=dict)
    partial: bool = False
    more_metadata: bool = False
    alternatives: tuple["Expected", ...] = ()

    @property
    def dtypes(self) -> set[str]:
        return {tensor.dtype for tensor in self.tensors.values()}


NOTHING_SETTLED = Expected(partial=True)


class Image(bytes):
    """A whole file. Slicing or patching it gives plain bytes, which promise no contents."""

    fields: dict[str, range]
    expected: Expected
    byteorder: Literal["little", "big"]

    def patch(self, name: str, value: int | bytes) -> bytes:
        """The file with one field overwritten; a number wraps to the field's width."""
        span = self.fields[name]
        if isinstance(value, int):
            value = (value % 256 ** len(span)).to_bytes(len(span), self.byteorder)
        return self[: span.start] + value + self[span.stop :]

    def number(self, name: str) -> int:
        span = self.fields[name]
        return int.from_bytes(self[span.start : span.stop], self.byteorder)

    def cut(self, name: str, keep: int = 0) -> bytes:
        """The file up to `keep` bytes into a field; a negative count is from the field's end."""
        span = self.fields[name]
        return self[: (span.start if keep >= 0 else span.stop) + keep]

    def cuts(self, start: int, stop: int) -> Iterator[tuple[str, bytes]]:
        """The file cut at every size in a range, each with a label that names the first field lost."""
        for name, span in self.fields.items():
            for size in range(max(start, span.start), min(stop, span.stop)):
                yield f"cut at byte {size}, in {name}", self[:size]

    def unsettled(self, name: str) -> "Image":
        """Leave one tensor or key, which has more than one reading, out of the expected contents."""
        tensors = {key: value for key, value in self.expected.tensors.items() if key != name}
        metadata = {key: value for key, value in self.expected.metadata.items() if key != name}
        return self.derive(self, Expected(tensors, metadata, partial=True))

    def derive(self, data: bytes, expected: Expected | None = None) -> "Image":
        """Other bytes that should still be read as this file is."""
        image = Image(data)
        image.fields, image.byteorder, image.expected = self.fields, self.byteorder, expected or self.expected
        return image


class Emitter:
    """Collects a file's fields in order."""

    def __init__(self, byteorder: Literal["little", "big"] = "little") -> None:
        self.data = bytearray()
        self.fields: dict[str, range] = {}
        self.byteorder = byteorder

    def put(self, name: str, data: bytes | bytearray) -> None:
        self.fields[name] = range(len(self.data), len(self.data) + len(data))
        self.data += data

    def put_number(self, name: str, value: int, size: int) -> None:
        self.put(name, (value % 256**size).to_bytes(size, self.byteorder))

    def finish(self, expected: Expected) -> Image:
        image = Image(self.data)
        image.fields, image.byteorder, image.expected = self.fields, self.byteorder, expected
        return image
