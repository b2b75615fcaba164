"""Rounding given weights to nearest under each scheme, for small checkpoints that load and run."""

from typing import Any

import numpy as np

from tensorproof.generators.packed.dialects import recipe_for
from tensorproof.generators.packed.layers import NESTED_BLOCK, NVFP4_RANGE, Numbers, PackedLayer, assemble
from tensorproof.generators.packed.patterns import finite_codes, shuffled_groups, zero_points
from tensorproof.generators.packed.recipes import Recipe
from tensorproof.reference.codecs.tables import dynamic_table
from tensorproof.reference.dtypes.blocks.terms import Array
from tensorproof.reference.dtypes.plain import rounded
from tensorproof.reference.packed import read_layer

_SMALLEST_SCALE = {"F16": 2.0**-24, "F8_E4M3": 2.0**-9}


def pack_weights(scheme: str, weights: Array, **settings: Any) -> PackedLayer:
    """Quantize float32 `[outputs, inputs]` or `[experts, outputs, inputs]` weights into one layer.

    The result has `.tensors`, `.config` (for config.json under `.config_key`) and `.expected()`.
    `settings` are fields of `Recipe`, such as `block=(1, 32)`, `act_order=True` or `double_quant=True`.
    """
    return pack_by(recipe_for(scheme, **settings), np.asarray(weights, np.float32))


def pack_by(recipe: Recipe, weights: Array) -> PackedLayer:
    weights = weights.reshape(recipe.stacked(weights.shape, 1))
    _check(recipe, weights)
    groups = shuffled_groups(recipe, weights.shape[-1], recipe.scheme) if recipe.act_order else None
    owners = _owners(recipe, weights.shape, groups)
    low, high = np.zeros((2, owners.max() + 1), np.float32)
    np.minimum.at(low, owners, weights)
    np.maximum.at(high, owners, weights)
    grid = recipe.grid(weights.shape)
    quantize = _to_integers if recipe.table is None else _to_table
    fields, details = quantize(recipe, weights, owners, low.reshape(grid), high.reshape(grid))
    layer = assemble(recipe, Numbers(fields.astype(np.uint8), groups=groups, **details))
    read_layer(layer.tensors, layer.config)
    return layer


def _check(recipe: Recipe, weights: Array) -> None:
    ranks = (2,) if recipe.is_a("gptq", "awq") or recipe.act_order else (2, 3)
    if weights.ndim not in ranks or not weights.size or not np.isfinite(weights).all():
        raise ValueError(f"{recipe.scheme} takes finite weights of {' or '.join(map(str, ranks))} axes")
    word = 32 // np.gcd(32, recipe.bits)
    height = word if recipe.is_a("gptq", "awq") else 1
    width = word if recipe.is_a("gptq") else 1 if recipe.is_a("fp8", "bnb") else recipe.block[1] or 1
    width = recipe.row_step or width
    if weights.shape[-2] % height or weights.shape[-1] % width:
        raise ValueError(f"{recipe.scheme} needs multiples of {height} x {width}, not {list(weights.shape)}")


def _owners(recipe: Recipe, shape: tuple[int, ...], groups: Array | None) -> Array:
    """The flat index of each weight's scale."""
    if recipe.is_a("bnb"):
        return np.arange(np.prod(shape)).reshape(shape) // recipe.block[1]
    grid = recipe.grid(shape)
    rows, columns = (np.arange(n) // (side or n) for n, side in zip(shape[-2:], recipe.block, strict=True))
    owners = np.arange(np.prod(grid)).reshape(grid)[..., rows, :][..., columns if groups is None else groups]
    return np.broadcast_to(owners, shape)


def _storable(scales: Array, dtype: str) -> Array:
    scales = np.maximum(scales, np.float32(_SMALLEST_SCALE.get(dtype, 2.0**-100)))
    if dtype == "F8_E8M0":
        fractions, exponents = np.frexp(scales)
        return np.asarray(np.ldexp(np.float32(1), exponents - (fractions == 0.5)))
    return rounded(np.minimum(scales, 448) if dtype == "F8_E4M3" else scales, dtype)


def _nearest(table: Array, codes: Array, values: Array) -> Array:
    codes = codes[np.argsort(table[codes], kind="stable")]
    return np.asarray(codes[np.searchsorted((table[codes[1:]] + table[codes[:-1]]) / 2, values)])


def _to_table(
    recipe: Recipe, weights: Array, owners: Array, low: Array, high: Array
) -> tuple[Array, dict[str, Any]]:
    table, codes, largest = recipe.table, finite_codes(recipe), np.maximum(-low, high)
    assert table is not None
    wide = (
        _storable(largest.max() / np.float32(NVFP4_RANGE), "F32")
        if recipe.has_global_scale
        else np.float32(1)
    )
    scales = _storable(
        largest / table[codes].max() / wide, "F32" if recipe.is_a("bnb") else recipe.scale_type
    )
    details = {"scales": scales, "global_scale": float(1 / wide if recipe.is_a("nvfp4-ct") else wide)}
    if recipe.double_quant:
        offset = (scales.min() + scales.max()) / 2
        rest, starts = scales.ravel() - offset, np.arange(0, scales.size, NESTED_BLOCK)
        outer = _storable(np.maximum.reduceat(abs(rest), starts), "F32")
        inner = _nearest(
            dynamic_table(8, signed=True), np.arange(256), rest / np.repeat(outer, NESTED_BLOCK)[: rest.size]
        )
        details["nested"] = (inner.astype(np.uint8), outer, float(offset))
    return _nearest(table, codes, weights / (scales * wide).take(owners)), details


def _to_integers(
    recipe: Recipe, weights: Array, owners: Array, low: Array, high: Array
) -> tuple[Array, dict[str, Any]]:
    top = 2**recipe.bits - 1
    has_offset = recipe.asymmetric or recipe.is_a("mlx")
    scales = _storable((high - low if has_offset else 2 * np.maximum(-low, high)) / top, recipe.scale_type)
    if recipe.is_a("mlx"):
        biases = rounded(low, recipe.scale_type)
        steps = np.rint((weights - biases.take(owners)) / scales.take(owners))
        return np.clip(steps, 0, top), {"scales": scales, "biases": biases}
    zeros = np.rint(-low / scales) if has_offset else np.full(scales.shape, (top + 1) // 2)
    zeros = np.clip(zeros, zero_points(recipe)[0], top).astype(np.int64)
    steps = np.rint(weights / scales.take(owners)) + zeros.take(owners)
    return np.clip(steps, 0, top), {"scales": scales, "zeros": zeros}
