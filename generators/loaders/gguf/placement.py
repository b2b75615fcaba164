"""Alignment, padding and tensor offsets."""

from dataclasses import replace
from functools import partial

from tensorproof.generators.builders.gguf import BOTH, GGML, SPEC, Typed, odd_sizes, two_tensors
from tensorproof.generators.cases import Verdict, accepts, add, either, rejects

_POWERS = "the specification wants a multiple of 8; ggml wants a power of two"
_PACKED = "the specification permits it; ggml wants tensors packed in the order listed"
_SHARED = "the specification is silent; ggml refuses and gguf-py accepts"
_DECLARED = "gguf.align.64"


@accepts("gguf.align.default", SPEC)
def default() -> bytes:
    """There is no alignment key, and the tensors need padding to 32 bytes."""
    return odd_sizes().build()


@accepts("gguf.align.exact", SPEC)
def exact() -> bytes:
    """The descriptions end exactly on a boundary, so no padding follows."""
    return two_tensors().with_header_remainder(0, 32).build()


def _aligned(alignment: int, stored: Typed | None = None) -> bytes:
    # Just past a boundary of all these alignments, each of them puts the data somewhere else.
    return odd_sizes().aligned(alignment, stored).with_header_remainder(1, 192).build()


for _alignment in (8, 64, 4096):
    _summary = f"The alignment is {_alignment}, and the data starts elsewhere than 32 would have it."
    add(f"gguf.align.{_alignment}", Verdict.ACCEPT, SPEC, _summary, partial(_aligned, _alignment))

for _name, _verdict, _authority, _make, _summary in (
    ("1", Verdict.EITHER, _POWERS, partial(_aligned, 1), "The alignment is 1."),
    ("24", Verdict.EITHER, _POWERS, partial(_aligned, 24), "The alignment is 24."),
    ("0", Verdict.REJECT, GGML, partial(_aligned, 32, Typed("u32", 0)), "The alignment is 0."),
    ("7", Verdict.STRICT, BOTH, partial(_aligned, 7), "The alignment is 7."),
    (
        "u64",
        Verdict.EITHER,
        "the specification says u32, yet urges readers to take both widths; ggml refuses",
        partial(_aligned, 64, Typed("u64", 64)),
        "The alignment 64 is stored as u64.",
    ),
    (
        "string",
        Verdict.REJECT,
        SPEC,
        partial(_aligned, 32, Typed("string", "32")),
        "The alignment is a string.",
    ),
    (
        "array",
        Verdict.REJECT,
        SPEC,
        partial(_aligned, 32, Typed("u32", [32, 64])),
        "The alignment is an array.",
    ),
):
    add(f"gguf.align.{_name}", _verdict, _authority, _summary, _make, twin=_DECLARED)


@rejects("gguf.align.beyond-file", SPEC, twin=_DECLARED, needs_data=True)
def beyond_file() -> bytes:
    """The alignment is 2^31 in a small file with a tensor."""
    file = two_tensors()
    return replace(file, tensors=file.tensors[:1]).aligned(32, Typed("u32", 2**31)).build()


@either("gguf.align.nonzero-padding", "the specification says zeros; ggml does not check")
def nonzero_padding() -> bytes:
    """The padding bytes are 0xAA."""
    return replace(odd_sizes(), padding=b"\xaa").build()


@rejects("gguf.align.no-header-padding", SPEC, needs_data=True)
def no_header_padding() -> bytes:
    """The data follows the descriptions without padding, so the file is too short."""
    return two_tensors().build().patch("padding", b"")


def _placed(first: int, second: int) -> bytes:
    """The basic tensors of 64 and 32 bytes at these offsets."""
    return replace(two_tensors(), offsets=(first, second)).build()


for _name, _verdict, _authority, _offsets, _summary in (
    (
        "reordered",
        Verdict.EITHER,
        _PACKED,
        (32, 0),
        "The descriptions are in the reverse of the data's order.",
    ),
    ("gap", Verdict.EITHER, _PACKED, (0, 96), "An unused aligned block lies between two tensors."),
    ("first-nonzero", Verdict.EITHER, _PACKED, (32, 96), "The first tensor is at offset 32."),
    ("alias", Verdict.EITHER, _SHARED, (0, 0), "Two tensors have the same offset."),
    ("overlap", Verdict.EITHER, _SHARED, (0, 32), "The second tensor starts inside the first."),
    (
        "unaligned",
        Verdict.STRICT,
        SPEC,
        (0, 68),
        "An offset inside the file is no multiple of the alignment.",
    ),
):
    add(f"gguf.offset.{_name}", _verdict, _authority, _summary, partial(_placed, *_offsets))


@rejects("gguf.offset.unaligned/half", SPEC, strict=True, twin=_DECLARED)
def half_aligned() -> bytes:
    """An offset is a multiple of 32, but not of the declared alignment of 64."""
    return replace(two_tensors().aligned(64), offsets=(0, 96)).build()


@rejects("gguf.offset.past-eof/first", SPEC, needs_data=True)
def first_past_eof() -> bytes:
    """The first tensor runs past the end of the file, and the last does not."""
    return two_tensors().build().patch("tensor[0].offset", 64)


def _offset_of(offset: int) -> bytes:
    return two_tensors().build().patch("tensor[1].offset", offset)


for _name, _offset, _summary in (
    ("past-eof", 4096, "An offset lies beyond the file."),
    ("high-bits", 2**32 + 64, "An offset is right only in its low 32 bits."),
    ("wrap", 2**64 - 32, "An offset of 2^64 - 32 wraps to before the data."),
):
    add(f"gguf.offset.{_name}", Verdict.REJECT, SPEC, _summary, partial(_offset_of, _offset), needs_data=True)
