"""Contents on which look-alike conventions give different weights."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from tensorproof.generators.contents import random_words, stream
from tensorproof.generators.packed.dialects import recipe_for
from tensorproof.generators.packed.layers import NESTED_BLOCK, Numbers, PackedLayer, assemble
from tensorproof.generators.packed.recipes import Recipe
from tensorproof.reference.dtypes.blocks.terms import Array
from tensorproof.reference.dtypes.plain import rounded

# Ordinary scales span this many binades. Every product stays normal and finite even in F16.
_BINADES = 7


def random_layer(scheme: str, shape: Sequence[int], label: str = "", **settings: Any) -> PackedLayer:
    """A layer of random codes, the same on every platform. `settings` are those of `recipe_for`."""
    recipe = recipe_for(scheme, **settings)
    return assemble(recipe, random_numbers(recipe, recipe.stacked(tuple(shape), 1), label), label)


def finite_codes(recipe: Recipe) -> Array:
    table = recipe.table
    return np.arange(2**recipe.bits) if table is None else np.flatnonzero(np.isfinite(table))


def zero_points(recipe: Recipe) -> Array:
    """Those that have one reading. GPTQ v1 stores each less one, so it has no 0."""
    return np.arange(recipe.is_a("gptq-v1"), 2**recipe.bits)


def diagonals(choices: Array, shape: tuple[int, ...]) -> Array:
    """The choices in turn along each axis, so that each comes at every place in a word."""
    return np.asarray(choices[np.indices(shape).sum(axis=0) % len(choices)])


def shuffled_groups(recipe: Recipe, inputs: int, label: str) -> Array:
    order = np.argsort(random_words(f"{label} order", inputs), kind="stable")
    return order // (recipe.block[1] or inputs)


def random_numbers(recipe: Recipe, shape: tuple[int, ...], label: str) -> Numbers:
    label, grid = f"{recipe.scheme} {shape} {label}", recipe.grid(shape)
    scale_type = "F32" if recipe.is_a("bnb") else recipe.scale_type
    scales = spread_floats(f"{label} scales", grid, 0 if scale_type == "F8_E4M3" else -10, scale_type)
    details: dict[str, Any] = {}
    if recipe.is_a("mlx-affine"):
        scales = scales * _pick(f"{label} signs", np.array([1, -1], np.float32), grid)
        # A bias near the middle of the range makes the sum cancel.
        middle = spread_floats(f"{label} biases", grid, recipe.bits - 2, "F32", binades=2)
        details["biases"] = rounded(-scales * middle, scale_type)
    elif recipe.table is None:
        choices = zero_points(recipe) if recipe.asymmetric else np.array([2 ** (recipe.bits - 1)])
        details["zeros"] = _pick(f"{label} zeros", choices, grid)
    if recipe.has_global_scale:
        exponent = 11 if recipe.is_a("nvfp4-ct") else -12
        count = (*shape[:-2], recipe.runs(shape[-2])) if recipe.fused else (1,)
        details["global_scale"] = spread_floats(f"{label} global", count, exponent, "F32", binades=2)
    if recipe.act_order:
        details["groups"] = shuffled_groups(recipe, shape[-1], label)
    if recipe.double_quant:
        outer = spread_floats(f"{label} nested", (-(-scales.size // NESTED_BLOCK),), -8, "F32", binades=3)
        offset = spread_floats(f"{label} offset", (1,), -5, "F32", binades=2).item()
        details["nested"] = (stream(f"{label} absmax", scales.size), outer, offset)
    return Numbers(_pick(f"{label} codes", finite_codes(recipe).astype(np.uint8), shape), scales, **details)


def spread_floats(
    label: str, shape: tuple[int, ...], lowest: int, dtype: str, binades: int = _BINADES
) -> Array:
    """Values of the dtype from 2**lowest up. Neighbours along every axis lie in different binades."""
    steps = [random_words(f"{label} {axis}", n) % (binades - 1) + 1 for axis, n in enumerate(shape)]
    exponents = sum(np.ix_(*(np.cumsum(it.astype(np.int32)) for it in steps))) % binades + lowest
    bits = {"F32": 23, "F16": 10, "BF16": 7, "F8_E4M3": 3, "F8_E8M0": 0}[dtype]
    fractions = (random_words(label, prod(shape)) % 2**bits).reshape(shape) / 2**bits
    return np.asarray(np.ldexp(1 + fractions, np.asarray(exponents, np.int32)), np.float32)


def _pick(label: str, choices: Array, shape: tuple[int, ...]) -> Array:
    by_byte = choices[np.arange(256) % len(choices)]
    return np.asarray(by_byte.take(stream(label, prod(shape))).reshape(shape))
