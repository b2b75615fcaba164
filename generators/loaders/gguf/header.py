"""The magic, the version, the byte order and the counts."""

from dataclasses import replace
from functools import partial

from tensorproof.generators.builders.gguf import (
    BOTH,
    GGML,
    SPEC,
    GgufFile,
    Typed,
    file_of,
    two_tensors,
    unpadded,
)
from tensorproof.generators.cases import Verdict, accepts, add, either, rejects
from tensorproof.reference.dtypes.table import DTYPES

UNPADDED = "gguf.count.no-tensors-unpadded"
_BIG_ENDIAN = "the specification allows it; ggml reads only the host's byte order"


@accepts("gguf.basic", SPEC)
def basic() -> bytes:
    """Version 3, with one key and two F32 tensors."""
    return two_tensors().build()


@accepts("gguf.basic/pages", SPEC)
def pages() -> bytes:
    """One tensor of 64 KiB."""
    return file_of(("a", "F32", (64, 256))).build()


@accepts("gguf.basic/megabytes", SPEC)
def megabytes() -> bytes:
    """A tensor of over 4 MiB that ends on no round size, between two small ones."""
    return file_of(("a", "F32", (5,)), ("b", "F32", (1031, 1033)), ("c", "F32", (7,))).build()


@accepts("gguf.version.2", BOTH)
def version_2() -> bytes:
    """Version 2, whose layout is that of little-endian version 3."""
    return replace(two_tensors(), version=2).build()


@either("gguf.version.1", "the specification describes it; ggml and gguf-py have dropped it")
def version_1() -> bytes:
    """A well-formed version 1 file, with 32-bit counts, lengths and extents."""
    return replace(two_tensors(), version=1).with_keys(("test.list", Typed("string", ["x", "yz"]))).build()


@either("gguf.endian.big", _BIG_ENDIAN)
def big_endian() -> bytes:
    """The file is big-endian throughout: numbers, an array, and F32 and F16 tensors."""
    file = file_of(("a", "F32", (2, 8)), ("b", "F16", (16,))).with_keys(
        ("test.u32", Typed("u32", 0x01020304)),
        ("test.f32", Typed("f32", 1.25)),
        ("test.list", Typed("i16", [258, -3])),
    )
    return replace(file, byteorder="big").build()


@either("gguf.endian.big-bf16", _BIG_ENDIAN, twin="gguf.type.bf16")
def big_endian_bf16() -> bytes:
    """A big-endian file holds a BF16 tensor."""
    return replace(file_of(("a", "BF16", (2, 8))), byteorder="big").build()


def _big_endian(dtype: str) -> bytes:
    return replace(file_of(("a.weight", dtype, (2, 256))), byteorder="big").build()


# Of the block types, only those whose big-endian form gguf-py's converter defines.
for _dtype in (DTYPES[name] for name in ("I16", "I32", "I64", "F64", "Q4_0", "Q8_0", "Q4_K", "Q6_K")):
    _summary, _twin = f"A big-endian file holds a tensor of {_dtype.name}.", f"gguf.type.{_dtype.slug}"
    add(
        f"gguf.endian.big/{_dtype.slug}",
        Verdict.EITHER,
        _BIG_ENDIAN,
        _summary,
        partial(_big_endian, _dtype.name),
        twin=_twin,
    )


def _patched(field: str, value: int | bytes) -> bytes:
    return two_tensors().build().patch(field, value)


for _name, _field, _value, _summary in (
    ("version.0", "version", 0, "The version is 0."),
    ("version.4", "version", 4, "The version is 4, and the rest is as in version 3."),
    ("version.high-bits", "version", 0x10003, "The version is 3 only in its low 16 bits."),
    ("endian.mixed", "version", 3 << 24, "The version is big-endian, and all else is little-endian."),
):
    add(f"gguf.{_name}", Verdict.REJECT, SPEC, _summary, partial(_patched, _field, _value))

for _name, _magic, _summary in (
    ("wrong", b"GGUX", "The magic is GGUX."),
    ("reversed", b"FUGG", "The magic is reversed."),
    ("legacy", b"tjgg", "The magic is that of the older GGJT format."),
):
    add(f"gguf.magic.{_name}", Verdict.REJECT, SPEC, _summary, partial(_patched, "magic", _magic))


@accepts("gguf.count.no-tensors", BOTH)
def no_tensors() -> bytes:
    """There is only metadata, padded to the alignment."""
    return GgufFile().build()


@accepts(UNPADDED, f"{GGML}; llama.cpp writes its vocabulary files so")
def no_tensors_unpadded() -> bytes:
    """There is only metadata, and the file ends at the last value."""
    return unpadded(GgufFile())


@accepts("gguf.count.no-keys", f"{GGML}; later parts of split models have no architecture either")
def no_keys() -> bytes:
    """There are tensors and no metadata."""
    return replace(two_tensors(), metadata=()).build()


@accepts("gguf.count.nothing", GGML)
def nothing() -> bytes:
    """Both counts are 0, and the file is padded to 32 bytes."""
    return GgufFile(metadata=()).build()


@accepts("gguf.count.many", SPEC)
def many() -> bytes:
    """There are 300 keys and 300 tensors."""
    file = file_of(*((f"t{index}", "F32", (1,)) for index in range(300)))
    return file.with_keys(*((f"test.k{index}", Typed("u32", 7 * index)) for index in range(1, 300))).build()


@rejects("gguf.count.tensors-plus-one", SPEC, twin=UNPADDED)
def tensors_plus_one() -> bytes:
    """The tensor count is 1, but the file ends after the metadata."""
    return unpadded(GgufFile()).patch("tensor count", 1)


@rejects("gguf.count.keys-plus-one", SPEC, twin=UNPADDED)
def keys_plus_one() -> bytes:
    """The key count is one too high, and the file ends where that key would start."""
    return unpadded(GgufFile()).patch("key count", 2)


def _count_plus(field: str, change: int, has_tensors: bool = True) -> bytes:
    # With no padding, a reader that trusts the count takes tensor data for the next length.
    image = (two_tensors("count").with_header_remainder(0, 32) if has_tensors else GgufFile()).build()
    return image.patch(field, image.number(field) + change)


for _name, _change, _text in (
    ("large", 2**31, "2^31 too high"),
    ("high-bits", 2**32, "right only in its low 32 bits"),
):
    for _what in ("tensor", "key"):
        _id, _summary = f"gguf.count.{_what}s-{_name}", f"The {_what} count is {_text}"
        add(_id, Verdict.REJECT, SPEC, f"{_summary}.", partial(_count_plus, f"{_what} count", _change))
        _make = partial(_count_plus, f"{_what} count", _change, has_tensors=False)
        _summary += ", and only padding follows the metadata."
        add(f"{_id}/no-tensors", Verdict.REJECT, SPEC, _summary, _make, twin="gguf.count.no-tensors")

for _what in ("tensor", "key"):
    _summary = f"The {_what} count is 2^64 - 1, which is -1 when signed."
    add(f"gguf.count.{_what}s-max", Verdict.REJECT, SPEC, _summary, partial(_patched, f"{_what} count", -1))
