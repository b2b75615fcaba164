"""Float32 values for encoders."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from tensorproof.generators.contents import random_words
from tensorproof.generators.decode.arrays import basic
from tensorproof.generators.decode.samples import Rows, View
from tensorproof.generators.weights import (
    LARGE,
    SMALL,
    gaussian,
    one_sided,
    uneven,
    with_outliers,
)
from tensorproof.reference.dtypes.blocks.terms import Array
from tensorproof.reference.dtypes.decode import dequantize
from tensorproof.reference.dtypes.encode import largest_code
from tensorproof.reference.dtypes.plain import value_table
from tensorproof.reference.dtypes.records import DType
from tensorproof.reference.text import counted

_ROW = 256


def _in_rows(label: str, dtype: DType, magnitudes: Any) -> Rows:
    """Both signs, where the format has them, with the last row filled up from the first."""
    values = np.asarray(magnitudes, np.float32)
    values = np.concatenate([values, -values]) if dtype.floats and dtype.floats.signed else values
    return Rows(label, np.resize(values, (-(-len(values) // _ROW), _ROW)))


def _magnitudes(dtype: DType) -> Array:
    assert dtype.floats
    return value_table(dtype.floats)[: largest_code(dtype.floats) + 1].astype(np.float64)


def _beside(values: Any, direction: float) -> Array:
    return np.asarray(np.nextafter(np.asarray(values, np.float32), np.float32(direction)))


def _overflow_tie(dtype: DType) -> float:
    """Half a step above the largest value."""
    magnitudes = _magnitudes(dtype)
    return float(magnitudes[-1] + (magnitudes[-1] - magnitudes[-2]) / 2)


def representable(dtype: DType) -> Iterator[Rows]:
    (rows,) = basic(dtype)
    yield Rows("ordinary values of the format", dequantize(dtype.name, rows.array))


def every_value(dtype: DType) -> Iterator[Rows]:
    yield _in_rows("every finite value", dtype, _magnitudes(dtype))


def nans(dtype: DType) -> Iterator[Rows]:
    # With only a low payload bit set, a NaN that is merely cut short becomes an infinity.
    codes = np.array([0x7FC00000, 0x7F800001, 0x7FFFFFFF, 0xFFC00000], np.uint32)
    yield Rows("NaNs", np.resize(codes, (1, _ROW)).view(np.float32))


def rounding(dtype: DType) -> Iterator[Rows]:
    magnitudes = _magnitudes(dtype)
    ties = (magnitudes[1:] + magnitudes[:-1]) / 2
    yield _in_rows("every tie", dtype, ties)
    yield _in_rows("just beside every tie", dtype, np.concatenate([_beside(ties, 0), _beside(ties, np.inf)]))
    places = (random_words(dtype.name, 4 * len(ties)) >> np.uint64(40)).reshape(4, -1) / 2**24
    yield _in_rows(
        "between neighbouring values", dtype, (magnitudes[:-1] + places * np.diff(magnitudes)).ravel()
    )
    smallest = np.maximum(magnitudes[1] * 2.0 ** -np.arange(2, 150), 2.0**-149)
    yield _in_rows("far below the smallest value", dtype, smallest)
    yield _in_rows("just short of overflowing", dtype, [_beside(_overflow_tie(dtype), 0)])


def overflow(dtype: DType) -> Iterator[Rows]:
    first, last = float(_beside(_overflow_tie(dtype), np.inf)), float(np.finfo(np.float32).max)
    yield _in_rows("finite values out of range", dtype, np.minimum(first * 1.5 ** np.arange(256), last))
    yield _in_rows("infinities", dtype, [np.inf])


def _weights(dtype: DType, rows: int) -> Array:
    return gaussian(f"{dtype.name} weights", (rows, 4 * _ROW))


def weights(dtype: DType) -> Iterator[Rows]:
    yield Rows("gaussian weights", _weights(dtype, 8))


def _every_other_block(dtype: DType, factor: float) -> Array:
    values = _weights(dtype, 2)
    blocks = values.reshape(-1, dtype.elements)
    blocks[::2] = blocks[::2].astype(np.float64) * factor
    return values


def zero_blocks(dtype: DType) -> Iterator[Rows]:
    yield Rows("all zeros", np.zeros((2, 4 * _ROW), np.float32))
    yield Rows("blocks of zeros of both signs between ordinary ones", _every_other_block(dtype, 0))
    lone = _every_other_block(dtype, 0)
    lone.reshape(-1, dtype.elements)[::2, 5] = 0.5
    yield Rows("blocks of zeros with one outlier", lone)
    yield Rows("constant blocks", np.full((2, 4 * _ROW), 0.25, np.float32))


def tiny_blocks(dtype: DType) -> Iterator[Rows]:
    for exponent in (-4, -6, -10, -18, -28, -37, -42):
        yield Rows(
            f"blocks scaled by 1e{exponent} between ordinary ones", _every_other_block(dtype, 10.0**exponent)
        )


def outliers(dtype: DType) -> Iterator[Rows]:
    yield Rows("gaussian weights with outliers", with_outliers(_weights(dtype, 32)))


def magnitudes(dtype: DType) -> Iterator[Rows]:
    # With no scale above its E4M3 ones, NVFP4 loses small weights.
    if dtype.scales[0].dtype != "F8_E4M3":
        yield Rows("small gaussian weights", _weights(dtype, 8) * np.float32(SMALL))
    yield Rows("large gaussian weights", _weights(dtype, 8) * np.float32(LARGE))


def signs(dtype: DType) -> Iterator[Rows]:
    for label, values in one_sided(_weights(dtype, 4), (1, dtype.elements)).items():
        yield Rows(label, values)


def shapes(dtype: DType) -> Iterator[Rows]:
    """Each block has its own size, so that one in another's place shows."""
    for rows, blocks in ((1, 1), (3, 1), (1, 7), (33, 3), (2, 65), (259, 5)):
        values = gaussian(f"{dtype.name} shapes", (rows, blocks * dtype.elements))
        yield Rows(
            f"{counted(rows, 'row')} of {counted(blocks, 'block')}", uneven(values, (1, dtype.elements))
        )


def twice(dtype: DType) -> Iterator[Rows]:
    (rows,) = weights(dtype) if dtype.is_block else representable(dtype)
    yield replace(rows, view=View(twice=True))
