"""Builds GGUF files, valid or not, without the official writers."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

from tensorproof.generators.builders.image import Emitter, Expected, Image
from tensorproof.generators.contents import tensor, with_canonical_dtype
from tensorproof.reference.dtypes.byteorder import swap_bytes
from tensorproof.reference.dtypes.table import DTYPES
from tensorproof.reference.gguf.reader import ALIGNMENT_KEY, DEFAULT_ALIGNMENT, MAGIC, QUANTIZATION_KEY
from tensorproof.reference.gguf.tensors import round_up
from tensorproof.reference.gguf.values import VALUE_TYPES
from tensorproof.reference.tensors import Tensor

SPEC = "the GGUF specification (docs/gguf.md of ggml)"
GGML = "ggml's C reader, the reference implementation"
BOTH = f"{SPEC}; {GGML}"


@dataclass(frozen=True)
class Typed:
    """A metadata value. A list is an array of that type; an array of arrays lists other `Typed`."""

    type: str
    value: Any

    @property
    def plain(self) -> Any:
        """The value that a loader should give."""
        items = self.value if isinstance(self.value, list) else [self.value]
        if self.type == "array":
            items = [inner.plain for inner in items]
        elif self.type == "f32":
            items = [struct.unpack("f", struct.pack("f", item))[0] for item in items]
        return list(items) if isinstance(self.value, list) else items[0]


class LongArray(Typed):
    """So many strings or integers that they are one field of the file, and are encoded only once."""

    @cached_property
    def encoded(self) -> bytes:
        """The items in a little-endian file of version 2 or 3."""
        if self.type != "string":
            return struct.pack(f"<{len(self.value)}{VALUE_TYPES[self.type]}", *self.value)
        length = struct.Struct("<Q").pack
        return b"".join([length(len(data)) + data for data in map(str.encode, self.value)])

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker that gets it as a writer's input has no use for the bytes."""
        return Typed, (self.type, self.value)


Entry = tuple[str, Typed]
ARCHITECTURE = ("general.architecture", Typed("string", "test"))
QUANTIZED = (QUANTIZATION_KEY, Typed("u32", 2))


@dataclass(frozen=True)
class GgufFile:
    """Nothing is validated, so anything can be written. Lone surrogates in text become raw bytes.

    `alignment` is the one used for the layout, whatever the metadata says. `offsets` places the
    tensors, which are otherwise packed in order.
    """

    tensors: Sequence[tuple[str, Tensor]] = ()
    metadata: Sequence[Entry] = (ARCHITECTURE,)
    version: int = 3
    byteorder: Literal["little", "big"] = "little"
    alignment: int = DEFAULT_ALIGNMENT
    offsets: Sequence[int] | None = None
    padding: bytes = b"\0"

    def __post_init__(self) -> None:
        tensors = [(name, with_canonical_dtype(stored)) for name, stored in self.tensors]
        object.__setattr__(self, "tensors", tensors)

    def with_keys(self, *entries: Entry) -> "GgufFile":
        return replace(self, metadata=(*self.metadata, *entries))

    def aligned(self, alignment: int, stored: Typed | None = None) -> "GgufFile":
        declared = self.with_keys((ALIGNMENT_KEY, stored or Typed("u32", alignment)))
        return replace(declared, alignment=alignment)

    def with_header_remainder(self, remainder: int, modulus: int) -> "GgufFile":
        """Add a name so long that the descriptions end at this remainder."""
        end = self.with_keys(("general.name", Typed("string", ""))).build().fields["padding"].start
        return self.with_keys(("general.name", Typed("string", "n" * ((remainder - end) % modulus))))

    def build(self) -> Image:
        out = Emitter(self.byteorder)
        out.put("magic", MAGIC)
        out.put_number("version", self.version, 4)
        self._put_length(out, "tensor count", len(self.tensors))
        self._put_length(out, "key count", len(self.metadata))
        for index, (key, value) in enumerate(self.metadata):
            self._put_string(out, f"key[{index}]", key)
            is_array = isinstance(value.value, list)
            out.put_number(f"value[{index}].type", _type_id("array" if is_array else value.type), 4)
            self._put_value(out, f"value[{index}]", value)
        offsets = self._offsets()
        for index, ((name, stored), offset) in enumerate(zip(self.tensors, offsets, strict=True)):
            self._put_description(out, f"tensor[{index}]", name, stored, offset)
        out.put("padding", self.padding * (-len(out.data) % self.alignment))
        tensors = self._put_data(out, offsets)
        return out.finish(Expected(tensors, {key: value.plain for key, value in self.metadata}))

    def _put_length(self, out: Emitter, field: str, length: int) -> None:
        out.put_number(field, length, 4 if self.version == 1 else 8)

    def _put_string(self, out: Emitter, field: str, text: str) -> None:
        data = text.encode(errors="surrogateescape")
        self._put_length(out, f"{field}.length", len(data))
        out.put(field, data)

    def _put_value(self, out: Emitter, field: str, typed: Typed) -> None:
        items = {field: typed.value}
        if isinstance(typed.value, list):
            out.put_number(f"{field}.item type", _type_id(typed.type), 4)
            self._put_length(out, f"{field}.count", len(typed.value))
            if isinstance(typed, LongArray) and self.byteorder == "little" and self.version > 1:
                out.put(f"{field}.items", typed.encoded)
                return
            items = {f"{field}[{index}]": item for index, item in enumerate(typed.value)}
        prefix = "<" if self.byteorder == "little" else ">"
        for name, item in items.items():
            if typed.type == "array":
                self._put_value(out, name, item)
            elif typed.type == "string":
                self._put_string(out, name, item)
            else:
                out.put(name, struct.pack(prefix + VALUE_TYPES[typed.type], item))

    def _put_description(self, out: Emitter, field: str, name: str, stored: Tensor, offset: int) -> None:
        self._put_string(out, f"{field}.name", name)
        out.put_number(f"{field}.rank", len(stored.shape), 4)
        for index, extent in enumerate(reversed(stored.shape)):
            self._put_length(out, f"{field}.extent[{index}]", extent)
        type_id = DTYPES[stored.dtype].ggml_id
        if type_id is None:
            raise ValueError(f"GGUF has no dtype {stored.dtype}")
        out.put_number(f"{field}.type", type_id, 4)
        out.put_number(f"{field}.offset", offset, 8)

    def _offsets(self) -> Sequence[int]:
        packed = [0]
        for _, stored in self.tensors:
            packed.append(packed[-1] + round_up(len(stored.data), self.alignment))
        return packed[:-1] if self.offsets is None else self.offsets

    def _put_data(self, out: Emitter, offsets: Sequence[int]) -> dict[str, Tensor]:
        """Write the tensors, then read them back, since they may overlap."""
        placed = [
            (name, stored, slice(offset, offset + len(stored.data)))
            for (name, stored), offset in zip(self.tensors, offsets, strict=True)
        ]
        size = max((span.stop for _, _, span in placed), default=0)
        data = bytearray(self.padding * round_up(size, self.alignment))
        for _, stored, span in placed:
            data[span] = self._ordered(stored.dtype, stored.data)
        out.put("data", data[:size])
        out.put("final padding", data[size:])
        return {
            name: replace(it, data=self._ordered(it.dtype, bytes(data[span]))) for name, it, span in placed
        }

    def _ordered(self, dtype: str, data: bytes) -> bytes:
        return data if self.byteorder == "little" else swap_bytes(DTYPES[dtype], data)


def _type_id(name: str) -> int:
    return list(VALUE_TYPES).index(name)


def file_of(*specs: tuple[str, str, tuple[int, ...]], label: str = "") -> GgufFile:
    """A file of ordinary tensors, each given as name, dtype and row-major shape."""
    file = GgufFile([(name, tensor(dtype, shape, name + label)) for name, dtype, shape in specs])
    return file.with_keys(QUANTIZED) if any(DTYPES[dtype].is_block for _, dtype, _ in specs) else file


def two_tensors(label: str = "") -> GgufFile:
    """The basic file: `a` is F32 [2, 8] at offset 0, and `b` is F32 [8] at 64. Nothing follows `b`."""
    return file_of(("a", "F32", (2, 8)), ("b", "F32", (8,)), label=label)


def odd_sizes(label: str = "") -> GgufFile:
    """Three tensors, each of which needs padding after it."""
    return file_of(("a", "F32", (3, 3)), ("b", "F32", (5,)), ("c", "F32", (1, 3)), label=label)


def with_value(kind: str, value: Any) -> Image:
    """The basic file with one more key, `test.value`, whose value is the field `value[1]`."""
    return two_tensors().with_keys(("test.value", Typed(kind, value))).build()


def unpadded(file: GgufFile) -> Image:
    """A file without tensors that ends at its last value."""
    image = file.build()
    return image.derive(image.cut("padding"))
