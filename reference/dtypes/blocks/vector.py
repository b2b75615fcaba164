"""Formats in which an index chooses 4 or 8 elements at once from a codebook."""

from functools import cache

import numpy as np

from tensorproof.reference.dtypes.blocks.bits import even_signs, lookup, signs, split_words, unpack
from tensorproof.reference.dtypes.blocks.codebooks import codebook
from tensorproof.reference.dtypes.blocks.define import block_format
from tensorproof.reference.dtypes.blocks.terms import Array, Fields, Terms
from tensorproof.reference.dtypes.records import F16, U8, U16, U16_QUARTER, U32


def odd(steps: Array, over: int = 1) -> Array:
    """Group scales are 1, 3, 5 and so on, over a power of two."""
    scales: Array = (2 * steps + 1).astype(np.float32) / np.float32(over)
    return scales


def with_tops(low_bytes: Array, tops: Array) -> Array:
    """Row numbers from their low bytes and their remaining bits."""
    return low_bytes + 256 * tops.astype(np.uint16)


@cache
def shifted_ternary() -> Array:
    """The 2,048 ternary rows plus 1/8, then the same rows minus 1/8."""
    return np.concatenate([codebook("IQ1_S") + 0.125, codebook("IQ1_S") - 0.125]).astype(np.float32)


@block_format(
    "IQ1_S", ggml_id=19, elements=256, layout=[("scale", F16), ("rows", U8, 32), ("group_words", U16, 8)]
)
def iq1_s(block: Fields) -> Terms:
    """A group of 32 has one word: 3 top bits for each of four rows, a 3-bit scale, the shift's sign."""
    words = block.group_words
    rows = with_tops(block.rows, split_words(words, bits=3, count=4))
    codes = lookup(shifted_ternary(), rows + 2048 * np.repeat(words >> 15, 4, axis=1))
    return Terms(block.scale, codes, odd(words >> 12 & 7), rows=rows)


@block_format(
    "IQ1_M",
    ggml_id=29,
    elements=256,
    layout=[("rows", U8, 32), ("tops_and_shifts", U8, 16), ("scale_words", U16_QUARTER, 4)],
)
def iq1_m(block: Fields) -> Terms:
    """A row has a nibble: 3 top bits and the shift's sign.

    A word has 3-bit scales for four groups of 16, and a quarter of the block's f16 scale.
    """
    words = block.scale_words
    scale = sum(words[:, [quarter]] >> 12 << 4 * quarter for quarter in range(4))
    shifted_rows = with_tops(block.rows, unpack(block.tops_and_shifts, bits=4))
    codes = lookup(shifted_ternary(), shifted_rows)
    scales = odd(split_words(words, bits=3, count=4))
    return Terms(
        np.asarray(scale).view(np.float16).astype(np.float32), codes, scales, rows=shifted_rows & 2047
    )


@block_format("IQ2_XXS", ggml_id=16, elements=256, layout=[("scale", F16), ("rows_and_signs", U32, 16)])
def iq2_xxs(block: Fields) -> Terms:
    """A group of 32 has four row bytes, then a word with 7 sign bits for each row and a 4-bit scale."""
    groups = block.rows_and_signs
    rows, words = groups[:, 0::2].copy().view("u1"), groups[:, 1::2].copy()
    codes = lookup(codebook("IQ2_XXS"), rows) * even_signs(split_words(words, bits=7, count=4))
    return Terms(block.scale, codes, odd(words >> 28, over=8), rows=rows)


@block_format(
    "IQ2_XS",
    ggml_id=17,
    elements=256,
    layout=[("scale", F16), ("rows_and_signs", U16, 32), ("group_scales", U8, 8)],
)
def iq2_xs(block: Fields) -> Terms:
    """A word has a 9-bit row and 7 sign bits. Each group of 16 has a nibble as its scale."""
    rows, sign_bits = block.rows_and_signs & 511, block.rows_and_signs >> 9
    codes = lookup(codebook("IQ2_XS"), rows) * even_signs(sign_bits)
    return Terms(block.scale, codes, odd(unpack(block.group_scales, bits=4), over=8), rows=rows)


@block_format(
    "IQ2_S",
    ggml_id=22,
    elements=256,
    layout=[
        ("scale", F16),
        ("rows", U8, 32),
        ("signs", U8, 32),
        ("row_tops", U8, 8),
        ("group_scales", U8, 8),
    ],
)
def iq2_s(block: Fields) -> Terms:
    """Rows of 10 bits, a sign bit an element, and a nibble as the scale of each group of 16."""
    rows = with_tops(block.rows, unpack(block.row_tops, bits=2))
    codes = lookup(codebook("IQ2_S"), rows) * signs(block.signs)
    return Terms(block.scale, codes, odd(unpack(block.group_scales, bits=4), over=8), rows=rows)


@block_format(
    "IQ3_XXS",
    ggml_id=18,
    elements=256,
    layout=[("scale", F16), ("rows", U8, 64), ("signs_and_scales", U32, 8)],
)
def iq3_xxs(block: Fields) -> Terms:
    """Rows of four elements. A group of 32 has a word with 7 sign bits for each 8, and a 4-bit scale."""
    rows, words = block.rows, block.signs_and_scales
    codes = lookup(codebook("IQ3_XXS"), rows) * even_signs(split_words(words, bits=7, count=4))
    return Terms(block.scale, codes, odd(words >> 28, over=4), rows=rows)


@block_format(
    "IQ3_S",
    ggml_id=21,
    elements=256,
    layout=[
        ("scale", F16),
        ("rows", U8, 64),
        ("row_tops", U8, 8),
        ("signs", U8, 32),
        ("group_scales", U8, 4),
    ],
)
def iq3_s(block: Fields) -> Terms:
    """Rows of 9 bits and four elements, a sign bit an element, and a nibble as the scale of each 32."""
    rows = with_tops(block.rows, unpack(block.row_tops, bits=1))
    codes = lookup(codebook("IQ3_S"), rows) * signs(block.signs)
    return Terms(block.scale, codes, odd(unpack(block.group_scales, bits=4)), rows=rows)
