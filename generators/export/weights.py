"""Weights like those of a newly made model, in any float or block dtype, a band of rows at a time.

The arithmetic is exact or correctly rounded, so the bytes are the same on every platform.
"""

from collections.abc import Iterator
from functools import cache
from math import fsum, sqrt

import numpy as np

from tensorproof.generators.contents import Bytes, stream
from tensorproof.generators.export.llama import Weight
from tensorproof.reference.dtypes.blocks.scales import set_bits
from tensorproof.reference.dtypes.blocks.terms import Array, Fields
from tensorproof.reference.dtypes.decode import dequantize
from tensorproof.reference.dtypes.encode import nearest_codes, quantize
from tensorproof.reference.dtypes.records import DType, Scale
from tensorproof.reference.dtypes.table import DTYPES
from tensorproof.reference.tensors import Streamed

DEVIATION = 0.02
# Bands are whole heads, and whole blocks of every packed scheme.
BAND_STEP = 128
_BAND_ELEMENTS = 2**19


@cache
def bell() -> Array:
    """65,536 nearly gaussian float32 values around 0, which two random bytes choose among."""
    sums = stream("bell", 2**15 * 12).reshape(-1, 12).sum(axis=1, dtype=np.int64)
    half = (sums - 12 * 127.5 + stream("bell fractions", 2**15) / 256 - 0.5) / 256 * DEVIATION
    return np.concatenate([half, -half]).astype(np.float32)


def picks(label: str, rows: int, columns: int) -> Array:
    return stream(label, 2 * rows * columns).view("<u2").reshape(rows, columns)


def bands(rows: int, columns: int) -> Iterator[tuple[int, int]]:
    """The first row and the height of each."""
    step = max(_BAND_ELEMENTS // (columns * BAND_STEP), 1) * BAND_STEP
    return ((start, min(step, rows - start)) for start in range(0, rows, step))


def streamed_weight(
    weight: Weight, dtype: DType, label: str, interleaved_head: int = 0, quantized: bool = False
) -> Streamed:
    """A block type holds random codes or, if `quantized`, the values that F32 has under this label.

    llama.cpp wants the two halves of each rotated head interleaved; `interleaved_head` is its size.
    """
    rows, columns = (1, *weight.shape)[-2:]

    def chunks() -> Iterator[Array]:
        for start, height in bands(rows, columns):
            if dtype.is_block and quantized:
                band = quantize(dtype.name, bell().take(picks(f"{label} {start}", height, columns)))
            elif dtype.is_block:
                band = _blocks(dtype, height * columns // dtype.elements, f"{label} {start}")
            else:
                band = _encoded(dtype, weight.kind == "norm").take(picks(f"{label} {start}", height, columns))
            if interleaved_head:
                band = band.reshape(height // interleaved_head, 2, interleaved_head // 2, -1).swapaxes(1, 2)
            yield band

    return Streamed(dtype.name, weight.shape, chunks())


def _codes(dtype: DType, values: Array) -> Array:
    size = dtype.bits // 8
    return (
        values.astype(f"<f{size}").view(f"<u{size}")
        if size > 2
        else nearest_codes(dtype, values).astype(f"<u{size}")
    )


@cache
def _encoded(dtype: DType, around_one: bool) -> Array:
    return _codes(dtype, bell() + np.float32(around_one))


def _blocks(dtype: DType, count: int, label: str) -> Bytes:
    """Random codes. One more random byte chooses each block's scales."""
    free_bits, scale_sets = _scale_sets(dtype)
    random = stream(label, count * (len(free_bits) + 1)).reshape(count, -1)
    blocks: Bytes = random[:, 1:] & free_bits | scale_sets[random[:, 0]]
    for field in dtype.layout:
        if field.name.startswith("cached"):
            block = Fields(dtype, blocks)
            sums = block.codes.reshape(count, field.count, -1).sum(axis=2)
            sums = sums * block.scale.astype(np.float64) if field.word.scale else sums
            blocks[:, field.offset : field.end] = sums.astype(field.word.numpy).view(np.uint8)
    return blocks


def _with_scales(dtype: DType, blocks: Bytes, scale: Array | float, minimum: Array | float) -> Bytes:
    for it in dtype.scales:
        values = np.broadcast_to(minimum if _is_minimum(it) else scale, len(blocks))
        set_bits(blocks, it.bits, _codes(DTYPES[it.dtype], values))
    return blocks


def _is_minimum(scale: Scale) -> bool:
    return scale.field.startswith("min")


@cache
def _scale_sets(dtype: DType) -> tuple[Bytes, Bytes]:
    """A mask of the bits that are no scales, and 256 sets of scales that give random codes the deviation."""
    size = dtype.bits // 8
    sample = stream(f"{dtype.name} sample", 2**17 // dtype.elements * size).reshape(-1, size)

    def values(scale: float, minimum: float) -> Array:
        return dequantize(dtype.name, _with_scales(dtype, sample, scale, minimum)).ravel().astype(np.float64)

    has_minimum = any(map(_is_minimum, dtype.scales))
    # A minimum centres the values. Without one, scales of both signs do, where the format has them.
    minimum = -fsum(values(1, 0)) / fsum(values(0, 1)) if has_minimum else 0.0
    centred = values(1, minimum)
    scales = DEVIATION / sqrt(fsum(centred * centred) / len(centred)) * (2 / 3 + np.arange(256) / 400)
    if not has_minimum and dtype.scales[0].dtype in ("F16", "F32"):
        scales[::2] *= -1
    free_bits = np.full((1, size), 255, np.uint8)
    for scale in dtype.scales:
        set_bits(free_bits, scale.bits, np.zeros(1))
    return free_bits[0], _with_scales(dtype, np.zeros((256, size), np.uint8), scales, scales * minimum)
