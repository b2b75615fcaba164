"""The fixed inputs of the codec laws, as plain data. They depend on the block size alone.

Every operation here is exact or correctly rounded, so the bytes are the same on every platform.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from tensorproof.generators.contents import stream
from tensorproof.reference.codecs.states import LARGEST, Values

USUAL_BLOCK = 256
SMALLEST = 2.0**-149
LONG = 2**17
Labelled = Iterator[tuple[str, ArrayLike]]


@dataclass(frozen=True)
class Edge:
    group: str
    label: str
    values: Values


def edges(block: int | None = USUAL_BLOCK, groups: tuple[str, ...] | None = None) -> Iterator[Edge]:
    """The inputs of these groups (by default, of all in `GROUPS`), the simplest of each group first."""
    for group in GROUPS if groups is None else groups:
        for label, values in GROUPS[group](span_of(block)):
            yield Edge(group, label, np.array(values, np.float32))


def span_of(block: int | None) -> int:
    """The unit in which inputs are laid out, also for a codec that has no blocks."""
    return block if block and block > 1 else USUAL_BLOCK


def ordinary(count: int, label: str = "") -> Values:
    """Values of both signs between -1 and 1, none of them zero."""
    words = stream(f"codec {label}", 4 * count).view("<i4")
    return np.array((words >> 8 | 1) / 2**23, np.float32)


def _under(scales: list[float], block: int, tail: int = 0) -> Values:
    """One ordinary block for each scale. With a tail, the last is cut to that length."""
    values = ordinary(len(scales) * block, "blocks") * np.repeat(np.array(scales, np.float32), block)
    return values[: values.size - block + tail] if tail else values


def _one_at(index: int, count: int, value: float = 1) -> Values:
    values = np.zeros(count, np.float32)
    values[index] = value
    return values


def _whole_blocks(block: int) -> Labelled:
    for count in (1, 2, 3, 16):
        yield f"{count * block:,} ordinary values", ordinary(count * block)


def _odd_lengths(block: int) -> Labelled:
    beside = [multiple * block + step for multiple in (1, 2) for step in (-1, 1)]
    for count in sorted({1, 2, 3, 5, 6, 7, 9, 31, 33, block // 2, block + block // 2, *beside, 1001, 4097}):
        yield f"ordinary values, {count:,} in all", ordinary(count)


def _zeros(block: int) -> Labelled:
    for count in (1, 2, 3, block, block + 1, 4 * block, 1000):
        yield f"zeros, {count:,} in all", np.zeros(count)
    yield "negative zeros", -np.zeros(block)


def _trailing_zeros(block: int) -> Labelled:
    yield "a trailing zero", [1, 0]
    yield "a leading zero", [0, 1]
    yield "trailing values that are nearly zero", [1, 2.0**-20, 2.0**-30, 2.0**-30]
    yield "one value, first", _one_at(0, 4 * block)
    yield "one value, last", _one_at(-1, 4 * block)


def _zero_blocks(block: int) -> Labelled:
    for place, scales in (("first", [0.0, 1]), ("last", [1.0, 0]), ("between", [1.0, 0, 0, 4])):
        yield f"zero blocks, {place}", _under(scales, block)
    yield "a tail of zeros", _under([1, 0], block, tail=1)


def _tails(block: int) -> Labelled:
    for tail in sorted({1, block // 2, block - 1}):
        for size, scale in (("small", 2.0**-10), ("large", 2.0**10)):
            yield f"a {size} tail of {tail:,}", _under([1, 1, scale], block, tail)


def _extremes(block: int) -> Labelled:
    for value in (1, -1, 7, -0.3):
        yield f"{value} alone", [value]
        yield f"a block of {value}", np.full(block, value)
    yield "negative values only", -np.abs(ordinary(2 * block))
    yield "positive values only", np.abs(ordinary(2 * block))
    yield "values close together", 1 + ordinary(2 * block) / 1024
    for place in sorted({0, 1, block // 2, block - 1}):
        for outlier in (50, -50):
            yield f"{outlier} at element {place:,}", ordinary(2 * block) + _one_at(place, 2 * block, outlier)


def _ties(block: int) -> Labelled:
    for most in (127, 7):
        yield f"halves under {most}", [most, 0.5, 1.5, 2.5, -0.5, -2.5]
    for most in (7, 8, 15, 127, 128, 255):
        yield f"every half up to {most}", _pinned(np.arange(-2 * most, 2 * most + 1) / 2, most, block)
    for bits in (2, 3, 7, 10):
        ties = (1 + np.array([1, 3, 2 ** (bits + 1) - 1]) / 2 ** (bits + 1)).astype(np.float32)
        near = [np.nextafter(ties, np.float32(0)), ties, np.nextafter(ties, np.float32(2))]
        yield f"ties of {bits} fraction bits, and their neighbours", np.outer([1, -1], near).ravel()


def _pinned(values: ArrayLike, pin: float, block: int) -> Values:
    """The values in blocks that each start with the pin, and so share one scale."""
    array = np.array(values, np.float32)
    rows = np.resize(array, (-(-array.size // (block - 1)), block - 1))
    return np.insert(rows, 0, pin, axis=1).ravel()


def _sweeps(block: int) -> Labelled:
    yield "equal steps from -1 to 1", _pinned(np.arange(-2048, 2049) / 2048, 1, block)
    falling = np.ldexp(1 + np.arange(16) / 16, -np.arange(1, 31)[:, None]).ravel()
    yield "magnitudes from 1 down to 2^-30", _pinned(np.outer(falling, [1, -1]).ravel(), -1, block)


def _magnitudes(block: int) -> Labelled:
    for power in (-4, 4, -8, 8, -12, 12, -16, 15, -20, -24, -28, -32):
        yield f"values up to 2^{power}", _under([2.0**power], block)
    yield "blocks of very different size", _under([1, 2.0**-12, 2.0**12, 2.0**-28, 3, 2.0**-5], block)


def _long(block: int) -> Labelled:
    scales = [2.0 ** -(index % 7) for index in range(LONG // block + 2)]
    yield "more than 2^17 values", _under(scales, block)


def _subnormals(block: int) -> Labelled:
    for steps in ([8, 0], [1, 0], [3, 0], [63, 0], [190, -190], [-8, 5], [1000, -1, 333]):
        yield f"{steps} times the smallest subnormal", np.array(steps) * SMALLEST
    for power in (-140, -130, -126, -120, -100, -80, -60, -40):
        yield f"values up to 2^{power}", np.append(0, ordinary(block - 1).astype(float) * 2.0**power)


def _largest(block: int) -> Labelled:
    yield "the largest float", [LARGEST, 1]
    yield "the largest floats of both signs", [-LARGEST, LARGEST, 1, 0]
    yield "a block of the largest float", np.full(block, LARGEST)
    for power in (8, 12, 16, 20, 24, 32, 48, 64, 65, 96, 120, 127):
        yield f"values up to 2^{power}", _under([2.0**power, 1], block)


GROUPS: dict[str, Callable[[int], Labelled]] = {
    "empty": lambda _: iter([("no values", [])]),
    "odd-lengths": _odd_lengths,
    "whole-blocks": _whole_blocks,
    "zeros": _zeros,
    "trailing-zeros": _trailing_zeros,
    "zero-blocks": _zero_blocks,
    "tails": _tails,
    "extremes": _extremes,
    "ties": _ties,
    "sweeps": _sweeps,
    "magnitudes": _magnitudes,
    "long": _long,
    "subnormals": _subnormals,
    "largest": _largest,
}
