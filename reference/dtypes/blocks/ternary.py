"""Formats for weights of -1, 0 and +1."""

import numpy as np

from tensorproof.reference.dtypes.blocks.bits import interleave, unpack
from tensorproof.reference.dtypes.blocks.define import block_format
from tensorproof.reference.dtypes.blocks.terms import Array, Fields, Terms
from tensorproof.reference.dtypes.records import F16, U8


def trits(packed: Array, count: int) -> Array:
    """The base-3 digits of each byte as a fraction of 256: all the first digits, then the second."""
    fractions = interleave(packed * 3 ** np.arange(count, dtype=np.uint8)[:, None, None], run=packed.shape[1])
    digits: Array = (fractions > 85).view(np.int8) + (fractions > 170).view(np.int8)
    return digits


@block_format(
    "TQ1_0",
    ggml_id=34,
    elements=256,
    layout=[("first_trits", U8, 32), ("middle_trits", U8, 16), ("last_trits", U8, 4), ("scale", F16)],
    zero_point=1,
)
def tq1_0(block: Fields) -> Terms:
    """Five trits a byte, and four in the last bytes. The 13 spare byte values decode too."""
    codes = np.hstack([trits(block.first_trits, 5), trits(block.middle_trits, 5), trits(block.last_trits, 4)])
    return Terms(block.scale, codes - 1)


@block_format("TQ2_0", ggml_id=35, elements=256, layout=[("codes", U8, 64), ("scale", F16)], zero_point=1)
def tq2_0(block: Fields) -> Terms:
    """Two bits an element, with an offset of 1. No quantizer writes code 3, which is +2."""
    return Terms(block.scale, codes=unpack(block.codes, bits=2, run=32) - 1)
