"""Tensor names, extents and block boundaries."""

from dataclasses import replace
from functools import partial

from tensorproof.generators.builders.gguf import (
    ARCHITECTURE,
    BOTH,
    GGML,
    QUANTIZED,
    SPEC,
    GgufFile,
    file_of,
    two_tensors,
)
from tensorproof.generators.builders.image import Image
from tensorproof.generators.cases import Verdict, add, either, rejects
from tensorproof.generators.contents import tensor

_SILENT = "the specification is silent"
_Q8_0 = "gguf.type.q8-0"


def _named(*names: str) -> Image:
    return GgufFile([(name, tensor("F32", (8,), f"{index}")) for index, name in enumerate(names)]).build()


for _name, _verdict, _authority, _names, _summary in (
    ("63", Verdict.ACCEPT, SPEC, ["n" * 62 + "a", "n" * 62 + "b"], "Names have 63 bytes."),
    (
        "64",
        Verdict.EITHER,
        "the specification allows 64; ggml stops at 63",
        ["n" * 64],
        "A name has 64 bytes.",
    ),
    (
        "65",
        Verdict.EITHER,
        "ggml's limit is a build option; gguf-py has none",
        ["n" * 65],
        "A name has 65 bytes.",
    ),
    (
        "utf8",
        Verdict.ACCEPT,
        SPEC,
        ["gr\u00f6\u00dfe \u91cd/\U0001f9ee", "w", "W", "w "],
        "Names hold non-ASCII text, a space and a slash, or differ only by case or an outer space.",
    ),
    ("empty", Verdict.EITHER, f"{_SILENT}; ggml accepts", ["", "b"], "A name is empty."),
    ("duplicate", Verdict.REJECT, GGML, ["a", "a"], "Two tensors have one name."),
    ("duplicate/apart", Verdict.REJECT, GGML, ["a", "b", "a"], "A name returns after another."),
    ("same-as-key", Verdict.ACCEPT, SPEC, [ARCHITECTURE[0]], "A tensor is named like a metadata key."),
):
    add(f"gguf.name.{_name}", _verdict, _authority, _summary, partial(_named, *_names))


@either("gguf.name.nul", "it is valid, but ggml cuts the name there", warns_only=True)
def name_nul() -> bytes:
    """A name holds a NUL."""
    return _named("a\0x", "b")


@either("gguf.name.bad-utf8", "the specification demands UTF-8; ggml does not check")
def name_bad_utf8() -> bytes:
    """A name holds the byte 0xFF."""
    return _named("a\udcff", "b").unsettled("a\udcff")


def _shaped(shape: tuple[int, ...]) -> bytes:
    return file_of(("a", "F32", shape), ("b", "F32", (8,))).build()


# Shapes here are row-major: the stored extents reversed.
for _name, _verdict, _authority, _shape, _summary in (
    (
        "order",
        Verdict.ACCEPT,
        GGML,
        (2, 3, 4, 5),
        "The stored extents [5, 4, 3, 2] are the shape (2, 3, 4, 5).",
    ),
    ("order/three", Verdict.ACCEPT, GGML, (2, 3, 5), "The stored extents [5, 3, 2] are the shape (2, 3, 5)."),
    (
        "order/square",
        Verdict.ACCEPT,
        GGML,
        (5, 5),
        "A square matrix, which keeps its shape if it is transposed.",
    ),
    ("ones", Verdict.ACCEPT, SPEC, (1, 1, 8), "The stored extents are [8, 1, 1]."),
    ("ones/first", Verdict.ACCEPT, SPEC, (3, 1, 2, 1), "The stored extents are [1, 2, 1, 3]."),
    ("wide", Verdict.ACCEPT, SPEC, (70_001,), "An extent does not fit 16 bits."),
    ("scalar", Verdict.ACCEPT, GGML, (), "There are no extents and one element."),
    ("zero-first", Verdict.EITHER, f"{_SILENT}; ggml accepts", (0,), "The extents are [0]."),
    ("zero-later", Verdict.EITHER, f"{_SILENT}; ggml accepts since 0.21", (0, 4), "The extents are [4, 0]."),
    (
        "five",
        Verdict.EITHER,
        "ggml stops at four; gguf-py has no limit",
        (2, 3, 1, 2, 4),
        "There are five extents.",
    ),
):
    add(f"gguf.dims.{_name}", _verdict, _authority, _summary, partial(_shaped, _shape))


@rejects("gguf.dims.count-max", SPEC)
def count_max() -> bytes:
    """The extent count is 2^32 - 1."""
    return two_tensors().build().patch("tensor[0].rank", 2**32 - 1)


def _claiming(shape: tuple[int, ...]) -> bytes:
    """The basic file, whose last 8 elements claim this shape."""
    first, (name, last) = two_tensors().tensors
    return GgufFile([first, (name, replace(last, shape=shape))]).build()


# With unbounded integers each is only a tensor far larger than its file.
for _name, _shape, _summary in (
    ("negative", (-1,), "An extent is 2^64 - 1, which is -1 when signed."),
    ("two-negatives", (-4, -2), "Two extents are negative when signed, and have the right product."),
    ("wrap32", (2**32 + 8,), "An extent is right only in its low 32 bits."),
    ("wrap-zero", (2**32, 2**32), "The element count wraps 64 bits to 0."),
    ("wrap-count", (2**61 + 1, 8), "The element count wraps 64 bits to the right value."),
    ("wrap-bytes", (2**62 + 8,), "The size in bytes wraps 64 bits to the right value."),
    ("beyond-file", (2**19, 2**19), "A tensor in a small file claims 1 TiB."),
):
    add(f"gguf.dims.{_name}", Verdict.REJECT, BOTH, _summary, partial(_claiming, _shape), needs_data=True)


@rejects("gguf.dims.beyond-file/first", BOTH, needs_data=True)
def first_beyond_file() -> bytes:
    """The first tensor claims 1 TiB, and the last lies inside the file."""
    return two_tensors().build().patch("tensor[0].extent[1]", 2**35)


@rejects("gguf.block.spans-rows/q4-k", GGML, twin="gguf.type.q4-k")
def spans_rows_of_256() -> bytes:
    """Two rows of Q4_K share one block, although each is a multiple of 32 long."""
    return GgufFile([("a.weight", tensor("Q4_K", (2, 128), "a"))]).with_keys(QUANTIZED).build()


def _q8_0(shape: tuple[int, ...], blocks: int) -> bytes:
    stored = replace(tensor("Q8_0", (32 * blocks,), "a"), shape=shape)
    return GgufFile([("a.weight", stored)]).with_keys(QUANTIZED).build()


for _name, _make, _summary in (
    ("partial", partial(_q8_0, (33,), 2), "A row of Q8_0 has 33 elements."),
    ("spans-rows", partial(_q8_0, (2, 16), 1), "Two rows of Q8_0 share one block."),
    ("scalar", partial(_q8_0, (), 1), "A Q8_0 tensor has no extents."),
):
    add(f"gguf.block.{_name}", Verdict.REJECT, GGML, _summary, _make, twin=_Q8_0)


@either("gguf.block.no-quant-version", "the specification demands the key; ggml does not check", twin=_Q8_0)
def no_quant_version() -> bytes:
    """A quantized tensor comes without general.quantization_version."""
    return replace(file_of(("a.weight", "Q8_0", (2, 64))), metadata=(ARCHITECTURE,)).build()
