"""Builds safetensors files, valid or not, without the official writer."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Self

from tensorproof.generators.builders.image import Emitter, Expected, Image
from tensorproof.generators.contents import tensor, with_canonical_dtype
from tensorproof.reference.tensors import Tensor

FORMAT = "the safetensors format (README of huggingface/safetensors)"
LIBRARY = "safetensors 0.8.0, the official implementation"
METADATA = "__metadata__"


def to_json(value: object, escape: bool = False) -> str:
    return json.dumps(value, ensure_ascii=escape, separators=(",", ":"))


@dataclass
class Member:
    """A top-level member. `value` is JSON text, or a tensor's fields as JSON text by field name."""

    name: str
    value: str | dict[str, str]


class SafetensorsFile:
    """Tensors are laid out in the order given. Nothing is validated, so anything can be written."""

    def __init__(self, tensors: Mapping[str, Tensor], metadata: Mapping[str, str] | None = None) -> None:
        self.tensors = {name: with_canonical_dtype(stored) for name, stored in tensors.items()}
        self.metadata = dict(metadata or {})
        self.members = [] if metadata is None else [Member(METADATA, to_json(metadata))]
        self.data = b""
        for name, stored in self.tensors.items():
            offsets = [len(self.data), len(self.data) + len(stored.data)]
            fields = {"dtype": stored.dtype, "shape": list(stored.shape), "data_offsets": offsets}
            self.members.append(Member(name, {key: to_json(value) for key, value in fields.items()}))
            self.data += stored.data

    def entry(self, name: str) -> dict[str, str]:
        return next(it.value for it in self.members if it.name == name and isinstance(it.value, dict))

    def offsets(self, name: str) -> list[int]:
        return list(json.loads(self.entry(name)["data_offsets"]))

    def with_field(self, name: str, field: str, text: str | None) -> Self:
        """Give a tensor's field this JSON text, or remove the field."""
        if text is None:
            del self.entry(name)[field]
        else:
            self.entry(name)[field] = text
        return self

    def with_offsets(self, name: str, begin: int, end: int) -> Self:
        return self.with_field(name, "data_offsets", to_json([begin, end]))

    def with_member(self, name: str, value: str | dict[str, str]) -> Self:
        self.members.append(Member(name, value))
        return self

    def with_data(self, data: bytes) -> Self:
        self.data = data
        return self

    def reversed(self) -> Self:
        """List the members in the opposite order; the data stays as it is."""
        self.members.reverse()
        return self

    def build(
        self,
        edit: Callable[[str], str | bytes] | None = None,
        padding: bytes | None = None,
        escape: bool = False,
    ) -> Image:
        """`edit` rewrites the JSON text. `padding` replaces the spaces that bring it to 8 bytes."""
        texts = self._texts(escape)
        header = {"header": edit("".join(texts.values()))} if edit else texts
        parts = {name: it if isinstance(it, bytes) else it.encode() for name, it in header.items()}
        size = sum(map(len, parts.values()))
        padding = b" " * (-size % 8) if padding is None else padding
        out = Emitter()
        out.put_number("length", size + len(padding), 8)
        for name, data in {**parts, "padding": padding, "data": self.data}.items():
            out.put(name, data)
        return out.finish(Expected(self.tensors, self.metadata))

    def _texts(self, escape: bool) -> dict[str, str]:
        """The header's JSON text, piece by piece, under the names of the fields."""
        texts = {"opening brace": "{"}
        for index, member in enumerate(self.members):
            label = f"member[{index}]"
            texts[f"{label}.comma"] = "," if index else ""
            texts[f"{label}.name"] = to_json(member.name, escape) + ":"
            if isinstance(member.value, str):
                texts[f"{label}.value"] = member.value
                continue
            for place, (field, text) in enumerate(member.value.items()):
                texts[f"{label}.{field}"] = f'{"," if place else "{"}"{field}":{text}'
            texts[f"{label}.end"] = "}"
        return {**texts, "closing brace": "}"}


def two_tensors(metadata: Mapping[str, str] | None = None, label: str = "") -> SafetensorsFile:
    """The basic file: `a` is F32 [2, 3] in bytes 0 to 24, and `b` is F32 [4] in bytes 24 to 40."""
    tensors = {"a": tensor("F32", (2, 3), f"a{label}"), "b": tensor("F32", (4,), f"b{label}")}
    return SafetensorsFile(tensors, metadata)


def file_of(*specs: tuple[str, str, tuple[int, ...]], label: str = "") -> SafetensorsFile:
    """A file of ordinary tensors, each given as name, dtype and shape."""
    return SafetensorsFile({name: tensor(dtype, shape, name + label) for name, dtype, shape in specs})


def named(*names: str) -> SafetensorsFile:
    return file_of(*((name, "F32", (3,)) for name in names))
