"""Rounding float32 to the codes of F16 and BF16, in whole passes of arithmetic.

NumPy's cast to F16 takes 3 ns a value, and 50 or more if the value underflows or overflows.
"""

import numpy as np
from numpy.typing import NDArray

Words = NDArray[np.uint32]

# The dozen passes over so many values stay in the cache.
_STEP = 2**15
# Bits of float32.
_MAGNITUDE, _EXPONENT = np.uint32(0x7FFFFFFF), np.uint32(0x7F800000)
_F16_SMALLEST_NORMAL, _F16_BEYOND_LARGEST = np.array([2.0**-14, 2.0**16], np.float32).view(np.uint32)
# The fraction bits that F16 lacks.
_CUT = 13


def round_to_half(values: NDArray[np.float32], dtype: str, out: NDArray[np.uint16]) -> None:
    """Store the code of the nearest "F16" or "BF16", ties to even. A NaN stays one. Both arrays are flat."""
    words = values.view(np.uint32)
    round_words = {"F16": _round_to_f16, "BF16": _round_to_bf16}[dtype]
    with np.errstate(invalid="ignore"):
        for start in range(0, len(words), _STEP):
            out[start : start + _STEP] = round_words(words[start : start + _STEP])


def _round_to_bf16(words: Words) -> Words:
    codes: Words = words >> np.uint32(16)
    codes &= 1
    codes += words
    codes += 0x7FFF
    codes >>= 16
    if np.isnan(words.view(np.float32).max()):
        is_nan = np.isnan(words.view(np.float32))
        codes[is_nan] = words[is_nan] >> 16 & 0x8000 | 0x7FC0
    return codes


def _round_to_f16(words: Words) -> Words:
    """Only the low 16 bits of each result count."""
    sizes = words & _MAGNITUDE
    largest = sizes.max()
    if largest > _F16_BEYOND_LARGEST:
        sizes.clip(np.uint32(0), _F16_BEYOND_LARGEST, out=sizes)
    # Beside a number 2**13 times the value's binade, the last place of a sum is F16's step there. So the
    # sum's fraction counts steps. The 2,048 extra ones make up for the other bias, modulo 2**16.
    large = sizes & _EXPONENT
    large.clip(_F16_SMALLEST_NORMAL, _F16_BEYOND_LARGEST, out=large)
    large += (_CUT << 23) + 2048
    codes = np.add(large.view(np.float32), sizes.view(np.float32), out=large.view(np.float32)).view(np.uint32)
    # The exponent is added to the steps, so that rounding up carries into it.
    codes += np.right_shift(codes, _CUT, out=sizes)
    signs = np.right_shift(words, 16, out=sizes)
    signs &= 0x8000
    codes |= signs
    if largest > _EXPONENT:
        is_nan = np.isnan(words.view(np.float32))
        codes[is_nan] = words.view(np.float32)[is_nan].astype(np.float16).view(np.uint16)
    return codes
