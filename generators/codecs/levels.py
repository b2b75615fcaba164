"""The fixed inputs of `codec.values`. They have no outliers, so even the coarsest codec can keep them."""

from collections.abc import Callable, Iterator

import numpy as np

from tensorproof.generators.codecs.edges import LONG, Edge, Labelled, ordinary, span_of
from tensorproof.reference.codecs.states import Values

# Just under a power of two, so that a scale which is rounded up to one is still well used.
LEVEL = 15 / 16


def levels(block: int | None) -> Iterator[Edge]:
    """The simplest first. The largest magnitude of each input is `LEVEL`."""
    for group, make in _GROUPS.items():
        for label, values in make(span_of(block)):
            yield Edge(group, label, np.array(values, np.float32))


def level(count: int, block: int) -> Values:
    """Ordinary values, of which the largest magnitude in each block is `LEVEL`. None is an outlier."""
    values = ordinary(count, "level")
    peaks = np.maximum.reduceat(np.abs(values), np.arange(0, count, block))
    return np.array(values / np.repeat(peaks, block)[:count] * np.float32(LEVEL), np.float32)


def signs(count: int) -> Values:
    """`LEVEL` with random signs, which even one bit a value can hold."""
    return np.copysign(np.float32(LEVEL), ordinary(count, "signs"))


def _whole_blocks(block: int) -> Labelled:
    yield "ordinary values", level(4 * block, block)
    yield "values of one magnitude", signs(4 * block)
    yield "one value and zeros, mixed", np.maximum(signs(4 * block), 0)
    for count in (1, 3):
        yield f"values of one magnitude, {count * block:,} in all", signs(count * block)


def _ends(block: int) -> Labelled:
    for count in sorted({1, 2, 3, block - 1, 2 * block + 1, 2 * block + block // 2, 3 * block - 1}):
        yield f"values of one magnitude, {count:,} in all", signs(count)
    yield "ordinary values with a short last block", level(2 * block + block // 2, block)


def _among_ordinary(label: str, rows: Values, block: int) -> Labelled:
    """Two blocks of a kind: alone, and between others."""
    yield f"blocks of {label}", rows
    others = level(2 * block, block)
    yield f"blocks of {label}, among ordinary ones", np.insert(others, block, rows)


def _constant(block: int) -> Labelled:
    for name, sign in (("positive", 1), ("negative", -1)):
        yield from _among_ordinary(f"one {name} value", np.full(2 * block, sign * LEVEL, np.float32), block)


def _one_sign(block: int) -> Labelled:
    sizes = np.abs(level(2 * block, block))
    for name, sign in (("positive", np.float32(1)), ("negative", np.float32(-1))):
        yield from _among_ordinary(f"{name} values", sign * sizes, block)
        for power in (1, 6):
            close = np.float32(LEVEL) - (np.float32(LEVEL) - sizes) / np.float32(2**power)
            yield f"{name} values within 2^-{power} of each other", sign * close


def _uneven(block: int) -> Labelled:
    for power in (2, 4, 8, 11):
        scales = np.repeat(np.array([2.0**-power, 1, 2.0**-power, 1, 2.0**-power], np.float32), block)
        yield f"blocks beside others of 2^{power} times their size", level(5 * block, block) * scales


def _long(block: int) -> Labelled:
    yield "more than 2^17 values of one magnitude", signs((LONG // block + 2) * block)


_GROUPS: dict[str, Callable[[int], Labelled]] = {
    "whole-blocks": _whole_blocks,
    "constant": _constant,
    "one-sign": _one_sign,
    "ends": _ends,
    "uneven": _uneven,
    "long": _long,
}
