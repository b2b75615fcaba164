"""The random inputs of the measurements.

They come from the fixed stream, but pass through the platform's logarithm and cosine, so they are
no part of the corpus: a last bit may differ, which no figure shows.
"""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from tensorproof.generators.contents import stream
from tensorproof.reference.codecs.states import Values


def unit(count: int, label: str) -> Values:
    """Uniform between 0 and 1, without either."""
    return np.array((stream(f"codec {label}", 4 * count).view("<u4") >> 8 | 1) / 2**24, np.float32)


@lru_cache(maxsize=8)
def normal(count: int, label: str = "normal") -> Values:
    radius = np.sqrt(-2 * np.log(unit(count, f"{label} radius")))
    values: Values = radius * np.cos(np.float32(2 * np.pi) * unit(count, f"{label} angle"))
    values.flags.writeable = False
    return values


def uniform(count: int) -> Values:
    return 2 * unit(count, "uniform") - 1


def log_normal(count: int) -> Values:
    """A random sign times exp(2z): a few values dwarf the rest."""
    values: Values = np.copysign(np.exp(2 * normal(count)), uniform(count))
    return values


SIGNED: dict[str, Callable[[int], Values]] = {"normal": normal, "uniform": uniform, "log_normal": log_normal}
# A second moment is an average of squares.
SQUARED: dict[str, Callable[[int], Values]] = {
    "squared_normal": lambda count: np.square(normal(count)),
    "squared_uniform": lambda count: np.square(uniform(count)),
    "squared_log_normal": lambda count: np.square(log_normal(count)),
}
