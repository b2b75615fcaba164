"""Unpacking for the formulas. All the tuning is here, so that they can stay plain.

NumPy is fast on long, dense runs and slow on short inner axes. So these helpers work on whole
planes, and move or look up several elements at a time.
"""

from functools import cache, lru_cache

import numpy as np

from tensorproof.reference.dtypes.blocks.terms import Array


def unpack(packed: Array, bits: int, run: int = 1) -> Array:
    """Split bytes into int8 fields of `bits` bits, from the low bits up.

    Each `run` bytes give `run` elements from their lowest fields, then `run` from the next, and so on.
    """
    if run == 1:
        return lookup(_fields_of_bytes(bits), packed)
    planes = packed >> np.arange(0, 8, bits, dtype=np.uint8)[:, None, None]
    planes &= 2**bits - 1
    return interleave(planes, run).view(np.int8)


def interleave(planes: Array, run: int) -> Array:
    """Take `run` columns from each plane in turn. The first axis counts planes."""
    count, blocks, columns = planes.shape
    order = _turns(count, blocks * columns // run)
    return planes.reshape(-1, run).take(order, axis=0).reshape(blocks, columns * count)


def split_words(words: Array, bits: int, count: int) -> Array:
    """The lowest `count` fields of `bits` bits in each word, as uint16."""
    fields = np.empty((*words.shape, count), np.uint16)
    for index in range(count):
        fields[:, :, index] = words >> bits * index & 2**bits - 1
    return fields.reshape(len(words), words.shape[1] * count)


def lookup(table: Array, indices: Array) -> Array:
    """The table's rows, one after another."""
    return table.take(indices, axis=0).reshape(len(indices), indices.shape[1] * table.shape[1])


def levels(table: tuple[int, ...], nibbles: Array) -> Array:
    """`table[nibble]` for each unpacked nibble, looked up four at a time."""
    quads = nibbles.view("<u4")
    return lookup(_quad_levels(table), (quads | quads >> 12).astype(np.uint16))


def signs(packed: Array) -> Array:
    """Eight factors for each byte: -1 for a set bit, otherwise +1."""
    return lookup(_signs_of_bytes(), packed)


def even_signs(packed: Array) -> Array:
    """Eight factors for each 7 bits. The eighth makes the count of negatives even."""
    return lookup(_even_signs(), packed)


@lru_cache(maxsize=4)
def _turns(planes: int, runs: int) -> Array:
    return np.arange(planes * runs).reshape(planes, runs).T.ravel()


@cache
def _fields_of_bytes(bits: int) -> Array:
    return np.array(np.arange(256)[:, None] >> np.arange(0, 8, bits) & 2**bits - 1, np.int8)


@cache
def _quad_levels(table: tuple[int, ...]) -> Array:
    # Folding four bytes into 16 bits leaves the second and third nibbles exchanged.
    nibbles: Array = np.arange(2**16)[:, None] >> np.array([0, 8, 4, 12]) & 15
    return np.array(table, np.int8).take(nibbles)


@cache
def _signs_of_bytes() -> Array:
    return np.array(1 - 2 * _fields_of_bytes(1), np.int8)


@cache
def _even_signs() -> Array:
    seven = _signs_of_bytes()[:128, :7]
    return np.column_stack([seven, seven.prod(axis=1)]).astype(np.int8)
