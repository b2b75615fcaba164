"""The code tables of the blockwise codecs, bit for bit as bitsandbytes and torchao build them."""

from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from tensorproof.reference.codecs.states import Values


@cache
def dynamic_table(bits: int, signed: bool) -> Values:
    """Each decade below 1 has twice the entries of the one before. There is a 0 and a 1, but no -1."""
    decades = bits - 1
    positive = np.concatenate(
        [np.float32(10.0 ** (i + 1 - decades)) * _centres(2 ** (i + (not signed))) for i in range(decades)]
    )
    return _frozen(np.sort(np.concatenate([positive, -positive if signed else [], [0, 1]])))


@cache
def linear_table(bits: int) -> Values:
    """Equal steps up to 1, without a zero."""
    return _frozen(np.arange(1, 2**bits + 1) / 2**bits)


def _centres(bins: int) -> Values:
    """Of equal bins from 0.1 to 1. Each edge is counted from the nearer end and rounded once."""
    start = np.float32(0.1)
    width, index = float((np.float32(1) - start) / np.float32(bins)), np.arange(bins + 1)
    exact = np.where(index < (bins + 1) // 2, float(start) + width * index, 1 - width * (bins - index))
    edges = exact.astype(np.float32)
    return ((edges[:-1] + edges[1:]) / 2).astype(np.float32)


def _frozen(entries: ArrayLike) -> Values:
    table = np.array(entries, np.float32)
    table.flags.writeable = False
    return table
