"""Float32 matrices for quantizers, the same on every platform. A tile is what one scale serves."""

import numpy as np

from tensorproof.generators.contents import random_words, stream
from tensorproof.reference.dtypes.blocks.terms import Array

Sides = tuple[int, int]

# F16 scales are then subnormal in the 8-bit and K types, as in real models.
SMALL = 2.0**-3
# The weights then pass the largest FP8 value, but not the largest that NVFP4 holds.
LARGE = 2.0**13
# Prime, so that outliers come at every place of a block.
_OUTLIER_PERIOD = 211


def gaussian(label: str, shape: Sides) -> Array:
    """Nearly gaussian, with deviation 0.02: sums of bytes are exact."""
    draws = stream(label, shape[0] * shape[1] * 12).reshape(*shape, 12)
    return np.asarray((draws.sum(axis=2) - 12 * 127.5) / 256 * 0.02, np.float32)


def with_outliers(weights: Array) -> Array:
    """Some become 8 to 64 deviations, of either sign."""
    flat = weights.flatten()
    outliers = flat[::_OUTLIER_PERIOD]
    outliers[:] = np.copysign(0.16 + 1.12 * _fractions("outliers", len(outliers)), outliers)
    return flat.reshape(weights.shape)


def tile_numbers(shape: Sides, tile: Sides) -> Array:
    """The number of each weight's tile. Neighbours in either direction differ by an odd number."""
    rows, columns = (np.arange(extent) // (side or extent) for extent, side in zip(shape, tile, strict=True))
    return np.asarray(rows[:, None] * (columns[-1] + 1 | 1) + columns)


def uneven(weights: Array, tile: Sides) -> Array:
    """Tiles from a sixteenth to 16 times the usual size, so that no scale does for its neighbour."""
    tiles = tile_numbers(weights.shape, tile)
    binades, fractions = np.divmod(8 * _fractions("tiles", tiles.max() + 1), 1)
    return np.asarray(weights * np.ldexp(1 + fractions, binades.astype(int) - 4)[tiles], np.float32)


def with_every_other(weights: Array, tile: Sides, others: Array | float) -> Array:
    """Every other tile comes from `others`, starting with the first."""
    return np.where(tile_numbers(weights.shape, tile) % 2, weights, others).astype(np.float32)


def one_sided(weights: Array, tile: Sides) -> dict[str, Array]:
    """By label: tiles that show a quantizer which takes the largest value for the largest magnitude."""
    sizes = np.abs(weights)
    constants = uneven(np.full(weights.shape, 0.25), tile) / 4
    return {
        f"{sign} {kind} between ordinary ones": with_every_other(weights, tile, factor * others)
        for kind, others in (
            ("tiles", sizes),
            ("tiles far from zero", 0.25 + sizes),
            ("constants", constants),
        )
        for sign, factor in (("positive", 1), ("negative", -1))
    }


def _fractions(label: str, count: int) -> Array:
    return np.asarray((random_words(label, count) >> np.uint64(48)) / 2**16)
