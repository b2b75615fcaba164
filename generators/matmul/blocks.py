"""Weights of the block types."""

from dataclasses import dataclass
from functools import cache
from math import prod
from typing import ClassVar

import numpy as np

from tensorproof.generators.contents import Bytes, ordinary_blocks, stream
from tensorproof.generators.decode.blocks import single_flips
from tensorproof.generators.matmul.sources import Contents, Shape, Source, coin_flips
from tensorproof.reference.dtypes.blocks.scales import set_bits
from tensorproof.reference.dtypes.blocks.terms import Array, terms_of
from tensorproof.reference.dtypes.plain import numpy_type
from tensorproof.reference.dtypes.records import DType
from tensorproof.reference.dtypes.table import DTYPES
from tensorproof.reference.products.weights import BlockWeights

# The powers of two that each type of scale has, and on which sound decoders agree.
EXPONENTS = {"F16": (-24, 15), "BF16": (-99, 99), "F32": (-99, 99), "F8_E8M0": (-99, 99), "F8_E4M3": (-6, 8)}
# As codes and group scales, these bytes are the ends of the unsigned and of the signed range.
_EXTREME_BYTES = (0x00, 0xFF, 0x7F, 0x80)
_CACHED = "cached"


@dataclass(frozen=True)
class BlockSource(Source):
    hook: ClassVar[str] = "linear"
    name: str

    @property
    def dtype_name(self) -> str:
        return self.name

    @property
    def block(self) -> int:
        return DTYPES[self.name].elements

    def make(self, shape: Shape, contents: Contents) -> BlockWeights:
        dtype, label = DTYPES[self.name], f"{self.name} matmul {shape} {contents.label}"
        if contents.exponent is None:
            blocks = ordinary_blocks(dtype, prod(shape) // dtype.elements, label)
        else:
            blocks = _dyadic_blocks(dtype, shape, contents, contents.exponent, label)
        _fill_cached_sums(dtype, blocks)
        return BlockWeights(dtype, blocks.reshape(*shape[:-1], -1), is_dyadic=contents.exponent is not None)


def _dyadic_blocks(dtype: DType, shape: Shape, contents: Contents, exponent: int, label: str) -> Bytes:
    count = prod(shape) // dtype.elements
    blocks = stream(label, count * dtype.bits // 8).reshape(count, -1)
    if contents.is_extreme:
        rows = blocks.reshape(prod(shape[:-1]), -1)
        for index, byte in enumerate(_EXTREME_BYTES):
            rows[index :: 2 * len(_EXTREME_BYTES)] = byte
    if contents.small_groups:
        for index, (bits, choices) in enumerate(_small_group_scales(dtype)):
            set_bits(blocks, bits, choices[stream(f"{label} group {index}", count) % len(choices)])
    for index, scale in enumerate(dtype.scales):
        lowest, highest = EXPONENTS[scale.dtype]
        doubled, negated = coin_flips(f"{label} scale {index}", (2, count))
        values = np.ldexp(1.0, min(max(exponent, lowest), highest - 1) + doubled)
        if not scale.dtype.startswith("F8"):
            values *= 1 - 2 * negated
        if contents.is_extreme and scale.dtype != "F8_E8M0":
            values[5::11] = 0
        set_bits(blocks, scale.bits, _bits_of(values, scale.dtype))
    return blocks


def _bits_of(values: Array, dtype: str) -> Array:
    stored = values.astype(numpy_type(dtype))
    return stored.view(f"u{stored.itemsize}")


@cache
def _small_group_scales(dtype: DType) -> list[tuple[tuple[int, ...], Array]]:
    """For each integer scale or minimum of a group: its bits, and the patterns of its least values."""
    base = np.zeros((1, dtype.bits // 8), np.uint8)
    for scale in dtype.scales:
        set_bits(base, scale.bits, _bits_of(np.ones(1), scale.dtype))
    float_bits = {bit for scale in dtype.scales for bit in scale.bits}
    changed = _group_values(dtype, single_flips(base[0])) != _group_values(dtype, base)
    # Times the largest code, a scale must keep within the 8 bits of BF16.
    ratio = 3 if np.abs(terms_of(dtype, ordinary_blocks(dtype, 64, "codes")).codes).max() < 64 else 2
    slots = []
    for slot, column in enumerate(changed.T):
        if bits := tuple(bit for bit in np.flatnonzero(column).tolist() if bit not in float_bits):
            trials = np.repeat(base, 2 ** len(bits), axis=0)
            set_bits(trials, bits, np.arange(len(trials)))
            sizes = np.abs(_group_values(dtype, trials)[:, slot])
            slots.append((bits, np.flatnonzero((sizes > 0) & (sizes <= ratio * sizes[sizes > 0].min()))))
    return slots


def _group_values(dtype: DType, blocks: Bytes) -> Array:
    terms = terms_of(dtype, blocks)
    columns = [term for term in (terms.group_scales, terms.offset) if term is not None]
    return np.hstack([np.zeros((len(blocks), 0)), *columns])


def _fill_cached_sums(dtype: DType, blocks: Bytes) -> None:
    """A decoder ignores these sums of a block's codes, but they are there for products."""
    for field in dtype.layout:
        if field.name.startswith(_CACHED):
            terms = terms_of(dtype, blocks)
            sums = terms.codes.astype(np.int64).reshape(len(blocks), field.count, -1).sum(axis=2)
            with np.errstate(over="ignore"):
                stored = (sums * terms.scale if field.word.scale else sums).astype(field.word.numpy)
            blocks[:, field.offset : field.end] = stored.view(np.uint8)
