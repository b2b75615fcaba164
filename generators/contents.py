"""Tensor contents that are non-zero, finite, and different at each position and in each tensor."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from math import prod

import numpy as np
from numpy.typing import NDArray

from tensorproof.reference.dtypes.blocks.scales import set_bits
from tensorproof.reference.dtypes.plain import pack_codes
from tensorproof.reference.dtypes.records import DType
from tensorproof.reference.dtypes.table import DTYPES, canonical_name
from tensorproof.reference.tensors import Tensor

Bytes = NDArray[np.uint8]
Codes = NDArray[np.uint64]

# Exponent fields of ordinary scales. Products stay normal and finite even in half precision.
_SCALE_EXPONENTS = {"F16": (5, 9), "F32": (117, 121), "F8_E8M0": (118, 128), "F8_E4M3": (3, 9)}


def stream(label: str, size: int) -> Bytes:
    """Bytes that depend on the label alone, not on the platform or the NumPy version."""
    digest = hashlib.shake_128(label.encode(errors="surrogatepass")).digest(size)
    return np.frombuffer(bytearray(digest), np.uint8)


def random_words(label: str, count: int) -> Codes:
    return stream(label, 8 * count).view("<u8").astype(np.uint64)


def tensor(dtype_name: str, shape: Sequence[int], label: str) -> Tensor:
    """A tensor of ordinary contents, which the label selects."""
    dtype = DTYPES[dtype_name]
    label, count = f"{dtype_name} {label}", prod(shape)
    if dtype.is_block:
        data = ordinary_blocks(dtype, count // dtype.elements, label).tobytes()
    else:
        data = pack_codes(dtype, _ordinary_codes(dtype, count, label))
    return Tensor(dtype_name, tuple(shape), data)


def with_canonical_dtype(stored: Tensor) -> Tensor:
    """The tensor with its dtype as files spell it. A name that is no dtype's stays."""
    name = canonical_name(stored.dtype)
    return stored if name == stored.dtype else replace(stored, dtype=name)


def tensor_of_codes(dtype_name: str, codes: Sequence[int]) -> Tensor:
    """A vector with exactly these bit patterns."""
    return Tensor(dtype_name, (len(codes),), pack_codes(DTYPES[dtype_name], np.array(codes, np.uint64)))


def edge_codes(dtype: DType) -> list[int]:
    """Every code of a narrow type; the zeros, limits, subnormals and NaNs of a wide one."""
    if dtype.bits <= 16:
        return list(range(2**dtype.bits))
    top = 1 << dtype.bits - 1
    if dtype.floats is None:
        inexact = [2**24 + 1, 2**53 + 1][: dtype.bits // 32]
        return [top, top - 1, 2 * top - 1, top + 1, 0, *inexact]
    unit = 1 << dtype.floats.fraction_bits
    infinity = top - unit
    magnitudes = [
        0,
        1,
        unit - 1,
        unit,
        infinity - 1,
        infinity,
        infinity + 0x123,
        infinity + unit // 2 + 0x456,
    ]
    return [sign | magnitude for sign in (0, top) for magnitude in magnitudes]


def ordinary_blocks(dtype: DType, count: int, label: str) -> Bytes:
    """Random codes under ordinary scales, one row for each block."""
    blocks = np.maximum(stream(label, count * dtype.bits // 8), 1).reshape(count, dtype.bits // 8)
    for index, scale in enumerate(dtype.scales):
        scale_type = DTYPES[scale.dtype]
        words = random_words(f"{label} scale {index}", count)
        codes = _with_exponents(scale_type, words, *_SCALE_EXPONENTS[scale.dtype])
        # Only the scales of 16 bits and more may be negative.
        set_bits(blocks, scale.bits, codes & np.uint64(0x7F) if scale.dtype == "F8_E4M3" else codes)
    return blocks


def _ordinary_codes(dtype: DType, count: int, label: str) -> Codes:
    if dtype.kind == "bool":
        codes = random_words(label, count) & np.uint64(1)
        codes[:1] = 1
        return codes
    if dtype.kind == "complex":
        return _ordinary_codes(DTYPES["F32"], 2 * count, label).astype("<u4").view("<u8")
    if dtype.bits <= 8:
        return _shuffled(_narrow_choices(dtype), count, label)
    words = np.maximum(stream(label, 8 * count), 1).view("<u8").astype(np.uint64)
    if dtype.floats is None:
        return words
    reach = min(dtype.floats.bias - 1, 30)
    return _with_exponents(dtype, words, dtype.floats.bias - reach, dtype.floats.bias + reach)


def _narrow_choices(dtype: DType) -> Codes:
    """The codes of a type of up to 8 bits that are not zero; for floats, only normal numbers."""
    codes = np.arange(1, 2**dtype.bits, dtype=np.uint64)
    if (floats := dtype.floats) is None:
        return codes
    top = 2**floats.exponent_bits - 1
    exponents = codes >> np.uint64(floats.fraction_bits) & np.uint64(top)
    choices: Codes = codes[(exponents > 0) & ((exponents < top) | (floats.specials == "none"))]
    return choices


def _shuffled(choices: Codes, count: int, label: str) -> Codes:
    """Run through all the choices, in a new order each time, so that neighbours differ."""
    rounds = -(-count // len(choices))
    keys = random_words(label, rounds * len(choices)).reshape(rounds, len(choices))
    return choices[np.argsort(keys, axis=1, kind="stable")].ravel()[:count]


def _with_exponents(dtype: DType, words: Codes, lowest: int, highest: int) -> Codes:
    """Keep the sign and fraction of each word, and bring its exponent field into a range."""
    assert dtype.floats
    shift, top = np.uint64(dtype.floats.fraction_bits), np.uint64(2**dtype.floats.exponent_bits - 1)
    exponents = (words >> shift & top) % np.uint64(highest - lowest + 1) + np.uint64(lowest)
    codes: Codes = (words & ~(top << shift) | exponents << shift) & np.uint64(2**dtype.bits - 1)
    return codes
