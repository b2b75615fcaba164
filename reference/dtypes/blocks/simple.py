"""Formats with one scale, and perhaps one minimum, for the whole block."""

from tensorproof.reference.dtypes.blocks.bits import signs, unpack
from tensorproof.reference.dtypes.blocks.define import block_format
from tensorproof.reference.dtypes.blocks.terms import Fields, Terms
from tensorproof.reference.dtypes.records import F16, F32, I8, I16, U8, U32


@block_format("Q1_0", ggml_id=41, elements=128, layout=[("scale", F16), ("signs", U8, 16)], zero_point=1)
def q1_0(block: Fields) -> Terms:
    """One bit an element: +1 if it is set, and -1 if not."""
    return Terms(block.scale, codes=-signs(block.signs))


@block_format("Q2_0", ggml_id=42, elements=64, layout=[("scale", F16), ("codes", U8, 16)], zero_point=1)
def q2_0(block: Fields) -> Terms:
    """A byte holds four neighbouring elements, each stored with an offset of 1."""
    return Terms(block.scale, codes=unpack(block.codes, bits=2) - 1)


@block_format("Q4_0", ggml_id=2, elements=32, layout=[("scale", F16), ("nibbles", U8, 16)], zero_point=8)
def q4_0(block: Fields) -> Terms:
    """Byte k holds elements k and k + 16, each stored with an offset of 8."""
    return Terms(block.scale, codes=unpack(block.nibbles, bits=4, run=16) - 8)


@block_format("Q4_1", ggml_id=3, elements=32, layout=[("scale", F16), ("minimum", F16), ("nibbles", U8, 16)])
def q4_1(block: Fields) -> Terms:
    """Byte k holds elements k and k + 16, which count up from the minimum."""
    return Terms(block.scale, codes=unpack(block.nibbles, bits=4, run=16), offset=block.minimum)


@block_format(
    "Q5_0",
    ggml_id=6,
    elements=32,
    layout=[("scale", F16), ("fifth_bits", U32), ("nibbles", U8, 16)],
    zero_point=16,
)
def q5_0(block: Fields) -> Terms:
    """As Q4_0, with bit i of a word as the fifth bit of element i, and an offset of 16."""
    codes = unpack(block.nibbles, bits=4, run=16) + 16 * unpack(block.fifth_bits.view("u1"), bits=1)
    return Terms(block.scale, codes - 16)


@block_format(
    "Q5_1",
    ggml_id=7,
    elements=32,
    layout=[("scale", F16), ("minimum", F16), ("fifth_bits", U32), ("nibbles", U8, 16)],
)
def q5_1(block: Fields) -> Terms:
    """As Q4_1, with bit i of a word as the fifth bit of element i."""
    codes = unpack(block.nibbles, bits=4, run=16) + 16 * unpack(block.fifth_bits.view("u1"), bits=1)
    return Terms(block.scale, codes, offset=block.minimum)


@block_format("Q8_0", ggml_id=8, elements=32, layout=[("scale", F16), ("codes", I8, 32)], zero_point=128)
def q8_0(block: Fields) -> Terms:
    """A signed byte an element. No quantizer writes -128, but it decodes like the rest."""
    return Terms(block.scale, block.codes)


@block_format(
    "Q8_1",
    ggml_id=9,
    elements=32,
    layout=[("scale", F16), ("cached_sum", F16), ("codes", I8, 32)],
    zero_point=128,
)
def q8_1(block: Fields) -> Terms:
    """As Q8_0; the sum only speeds up dot products. ggml has no decoder, so this follows its quantizer."""
    return Terms(block.scale, block.codes)


@block_format(
    "Q8_K",
    ggml_id=15,
    elements=256,
    layout=[("scale", F32), ("codes", I8, 256), ("cached_sums", I16, 16)],
    zero_point=128,
)
def q8_k(block: Fields) -> Terms:
    """Signed bytes under a float32 scale; the sums only speed up dot products."""
    return Terms(block.scale, block.codes)
