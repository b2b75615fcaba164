"""Blocks of 256 whose groups of 16 or 32 have small integer scales under one f16 scale."""

import numpy as np

from tensorproof.reference.dtypes.blocks.bits import unpack
from tensorproof.reference.dtypes.blocks.define import block_format
from tensorproof.reference.dtypes.blocks.terms import Array, Fields, Terms
from tensorproof.reference.dtypes.records import F16, I8, U8


@block_format(
    "Q2_K",
    ggml_id=10,
    elements=256,
    layout=[("group_scales", U8, 16), ("codes", U8, 64), ("scale", F16), ("min_scale", F16)],
)
def q2_k(block: Fields) -> Terms:
    """Each group of 16 has a byte: its scale in the low nibble and its minimum in the high one."""
    scales, minimums = block.group_scales & 15, block.group_scales >> 4
    return Terms(block.scale, unpack(block.codes, bits=2, run=32), scales, offset=-block.min_scale * minimums)


@block_format(
    "Q3_K",
    ggml_id=11,
    elements=256,
    layout=[
        ("third_bits", U8, 32),
        ("low_bits", U8, 64),
        ("group_scales", U8, 8),
        ("scale_tops", U8, 4),
        ("scale", F16),
    ],
    zero_point=4,
)
def q3_k(block: Fields) -> Terms:
    """Codes of 3 bits with an offset of 4. Each group of 16 has a 6-bit scale with an offset of 32."""
    scales = unpack(block.group_scales, bits=4, run=8) + 16 * unpack(block.scale_tops, bits=2, run=4)
    codes = unpack(block.low_bits, bits=2, run=32) + 4 * unpack(block.third_bits, bits=1, run=32)
    return Terms(block.scale, codes - 4, scales - 32)


def six_bit_pairs(packed: Array) -> tuple[Array, Array]:
    """Eight scales and eight minimums from 12 bytes.

    The first four of each are the low 6 bits of bytes 0 to 3 and 4 to 7. The last four take their
    nibbles from bytes 8 to 11, and their top bits from what the first four left.
    """
    scales, minimums, nibbles = packed.view("<u4").T
    low6, low4, top2 = 0x3F3F3F3F, 0x0F0F0F0F, 0x30303030
    pairs = (
        np.column_stack([scales & low6, nibbles & low4 | scales >> 2 & top2]),
        np.column_stack([minimums & low6, nibbles >> 4 & low4 | minimums >> 2 & top2]),
    )
    return pairs[0].view("u1"), pairs[1].view("u1")


@block_format(
    "Q4_K",
    ggml_id=12,
    elements=256,
    layout=[("scale", F16), ("min_scale", F16), ("group_scales", U8, 12), ("nibbles", U8, 128)],
)
def q4_k(block: Fields) -> Terms:
    """Each 32 bytes hold two groups of 32, and each group has a 6-bit scale and a 6-bit minimum."""
    scales, minimums = six_bit_pairs(block.group_scales)
    return Terms(
        block.scale, unpack(block.nibbles, bits=4, run=32), scales, offset=-block.min_scale * minimums
    )


@block_format(
    "Q5_K",
    ggml_id=13,
    elements=256,
    layout=[
        ("scale", F16),
        ("min_scale", F16),
        ("group_scales", U8, 12),
        ("fifth_bits", U8, 32),
        ("nibbles", U8, 128),
    ],
)
def q5_k(block: Fields) -> Terms:
    """As Q4_K, with bit g of byte k as the fifth bit of element k in group g."""
    scales, minimums = six_bit_pairs(block.group_scales)
    codes = unpack(block.nibbles, bits=4, run=32) + 16 * unpack(block.fifth_bits, bits=1, run=32)
    return Terms(block.scale, codes, scales, offset=-block.min_scale * minimums)


@block_format(
    "Q6_K",
    ggml_id=14,
    elements=256,
    layout=[("nibbles", U8, 128), ("top_bits", U8, 64), ("group_scales", I8, 16), ("scale", F16)],
    zero_point=32,
)
def q6_k(block: Fields) -> Terms:
    """Codes of 6 bits with an offset of 32. Each group of 16 has a signed byte as its scale."""
    codes = unpack(block.nibbles, bits=4, run=64) + 16 * unpack(block.top_bits, bits=2, run=32)
    return Terms(block.scale, codes - 32, block.group_scales)
