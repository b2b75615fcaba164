"""GGUF files that end too early or too late."""

from functools import partial

from tensorproof.generators.builders.gguf import (
    SPEC,
    GgufFile,
    Typed,
    file_of,
    odd_sizes,
    two_tensors,
    unpadded,
)
from tensorproof.generators.cases import Verdict, add, either, rejects
from tensorproof.generators.loaders.gguf.header import UNPADDED, pages


def _cut(field: str, keep: int) -> bytes:
    return two_tensors().build().cut(field, keep)


for _name, _field, _keep, _summary in (
    ("empty", "magic", 0, "The file has no bytes."),
    ("in-magic", "magic", 3, "The file ends inside the magic."),
    ("after-version", "tensor count", 0, "The file ends after the version."),
    ("in-counts", "key count", 4, "The file ends inside the key count."),
    ("in-key", "key[0]", 9, "The file ends inside a key."),
    ("in-info", "tensor[1].extent[0]", 4, "The file ends inside the last tensor description."),
    ("in-offset", "tensor[1].offset", 4, "The file ends inside the last offset."),
    ("before-padding", "padding", 0, "The file ends right after the tensor descriptions."),
    ("at-data", "data", 0, "The file ends where the data should start."),
    ("last-tensor", "data", -32, "The last tensor is absent."),
    ("one-element", "data", -4, "The last element is absent."),
    ("one-byte", "data", -1, "The last byte of data is absent; no padding would follow it."),
):
    _make = partial(_cut, _field, _keep)
    add(f"gguf.cut.{_name}", Verdict.REJECT, SPEC, _summary, _make, needs_data=_field in ("padding", "data"))


@rejects("gguf.cut.one-byte/block", SPEC, twin="gguf.type.q8-0", needs_data=True)
def one_byte_of_block() -> bytes:
    """The last byte of a quantized tensor is absent."""
    return file_of(("a.weight", "Q8_0", (2, 256))).build().cut("data", -1)


@rejects("gguf.cut.pages", SPEC, twin="gguf.basic/pages", needs_data=True)
def cut_pages() -> bytes:
    """Only 100 bytes of a 64 KiB tensor exist, so whole memory pages are absent."""
    return pages()[: 100 - 2**16]


@rejects("gguf.cut.in-last-string", SPEC, twin=UNPADDED)
def in_last_string() -> bytes:
    """There are no tensors, and the last string lacks 3 bytes."""
    return unpadded(GgufFile().with_keys(("general.name", Typed("string", "a whole name"))))[:-3]


@rejects("gguf.cut.in-last-array", SPEC, twin=f"{UNPADDED}/array")
def in_last_array() -> bytes:
    """There are no tensors, and the last array lacks its final item."""
    return _ends_in_array()[:-4]


def _ends_in_array() -> bytes:
    return unpadded(GgufFile().with_keys(("test.list", Typed("u32", [11, 22, 33]))))


add(
    f"{UNPADDED}/array", Verdict.ACCEPT, SPEC, "The file ends with the last item of an array.", _ends_in_array
)


@either(
    "gguf.tail.no-final-padding", "the specification pads only between tensors; ggml wants it at the end too"
)
def no_final_padding() -> bytes:
    """The last tensor is whole, but is not padded to the alignment."""
    image = odd_sizes().build()
    return image.derive(image.cut("final padding"))


@either("gguf.tail.extra-bytes", "the specification is silent; ggml accepts")
def extra_bytes() -> bytes:
    """64 extra bytes follow the data."""
    image = two_tensors().build()
    return image.derive(image + b"trailing" * 8)
