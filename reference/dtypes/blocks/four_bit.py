"""Formats whose nibbles choose among 16 uneven levels."""

import numpy as np

from tensorproof.reference.dtypes.blocks.bits import levels, unpack
from tensorproof.reference.dtypes.blocks.define import block_format
from tensorproof.reference.dtypes.blocks.terms import Fields, Terms
from tensorproof.reference.dtypes.records import E8M0, F16, U8, U16, UE4M3

NON_LINEAR = (-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113)
# Twice the values of F4, which is why the scales below are halved. Code 8 is +0 in ggml.
DOUBLED_F4 = (0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12)


@block_format("IQ4_NL", ggml_id=20, elements=32, layout=[("scale", F16), ("nibbles", U8, 16)])
def iq4_nl(block: Fields) -> Terms:
    """Byte k holds elements k and k + 16, as indices into the non-linear levels."""
    return Terms(block.scale, codes=levels(NON_LINEAR, unpack(block.nibbles, bits=4, run=16)))


@block_format(
    "IQ4_XS",
    ggml_id=23,
    elements=256,
    layout=[("scale", F16), ("scale_tops", U16), ("group_scales", U8, 4), ("nibbles", U8, 128)],
)
def iq4_xs(block: Fields) -> Terms:
    """Eight groups laid out as IQ4_NL, each with a 6-bit scale that has an offset of 32."""
    scales = unpack(block.group_scales, bits=4) + 16 * unpack(block.scale_tops.view("u1"), bits=2)
    return Terms(block.scale, levels(NON_LINEAR, unpack(block.nibbles, bits=4, run=16)), scales - 32)


@block_format("MXFP4", ggml_id=39, elements=32, layout=[("exponent", E8M0), ("nibbles", U8, 16)])
def mxfp4(block: Fields) -> Terms:
    """F4 values under a power of two. ggml reads exponent 255 as a number, where OCP has NaN."""
    scale = np.ldexp(np.float32(1), block.exponent.astype(np.int32) - 128)
    return Terms(scale, codes=levels(DOUBLED_F4, unpack(block.nibbles, bits=4, run=16)))


@block_format("NVFP4", ggml_id=40, elements=64, layout=[("scales", UE4M3, 4), ("nibbles", U8, 32)])
def nvfp4(block: Fields) -> Terms:
    """Groups of 16 F4 values under E4M3 scales. ggml ignores a scale's top bit and reads 0x7F as 0."""
    byte = np.arange(256)
    exponent, fraction = byte >> 3 & 15, byte & 7
    scales = np.where(exponent == 0, fraction / 1024, (8 + fraction) * 2.0 ** (exponent - 11)) * (
        byte != 0x7F
    )
    codes = levels(DOUBLED_F4, unpack(block.nibbles, bits=4, run=8))
    return Terms(scales.astype(np.float32).take(block.scales), codes)
