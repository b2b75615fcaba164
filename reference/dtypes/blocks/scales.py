"""The scales inside blocks, and the values of them on which sound decoders agree."""

from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from tensorproof.reference.dtypes.blocks.terms import Array
from tensorproof.reference.dtypes.records import DType, Scale


def scale_codes(blocks: NDArray[np.uint8], scale: Scale) -> NDArray[np.uint64]:
    """The bit pattern of this scale in each block."""
    codes = np.zeros(len(blocks), np.uint64)
    for place in range(0, len(scale.bits), 4):
        byte, shift = divmod(scale.bits[place], 8)
        codes |= (blocks[:, byte] >> shift & 15).astype(np.uint64) << np.uint64(place)
    return codes


def set_bits(blocks: NDArray[np.uint8], bits: tuple[int, ...], codes: Array) -> None:
    """Write one code into each block, at these bit positions, least significant first."""
    rest = codes.astype(np.uint64)
    # Neighbouring bits of one byte are written at once.
    for _, run in groupby(enumerate(bits), lambda pair: (pair[1] // 8, pair[1] - pair[0])):
        first, *others = (bit for _, bit in run)
        (byte, shift), width = divmod(first, 8), 1 + len(others)
        mask = 2**width - 1
        blocks[:, byte] = blocks[:, byte] & (0xFF ^ mask << shift) | (rest.astype(np.uint8) & mask) << shift
        rest >>= np.uint64(width)


def is_agreed(scale_dtype: str, codes: Array) -> Array:
    """Whether ggml's back ends and the OCP formats all read these scales alike.

    Left out are infinities and NaNs; E8M0 exponents whose products are subnormal or overflow; E4M3
    scales with the top bit set; and float32 subnormals, which a flush-to-zero mode may drop.
    """
    codes = codes.astype(np.int64)
    match scale_dtype:
        case "F16":
            agreed = codes & 0x7FFF < 0x7C00
        case "F8_E8M0":
            agreed = (codes >= 2) & (codes <= 251)
        case "F8_E4M3":
            agreed = codes <= 0x7E
        case _:
            magnitudes = codes & 0x7FFFFFFF
            agreed = (magnitudes == 0) | ((magnitudes >= 0x00800000) & (magnitudes < 0x7F800000))
    return np.asarray(agreed)


def agreed_blocks(dtype: DType, blocks: NDArray[np.uint8]) -> Array:
    return np.asarray(np.all([is_agreed(it.dtype, scale_codes(blocks, it)) for it in dtype.scales], axis=0))
