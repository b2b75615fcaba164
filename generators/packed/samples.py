"""The layers of each kind of case. Each function takes a scheme's usual recipe."""

from collections.abc import Iterator
from dataclasses import replace
from math import gcd
from typing import Any

import numpy as np

from tensorproof.generators.packed.layers import PackedLayer, assemble
from tensorproof.generators.packed.patterns import (
    diagonals,
    finite_codes,
    random_numbers,
    spread_floats,
    zero_points,
)
from tensorproof.generators.packed.recipes import Recipe
from tensorproof.reference.dtypes.plain import rounded
from tensorproof.reference.packed.arrays import table_of

Layers = Iterator[PackedLayer]
Shape = tuple[int, ...]


def usual_shape(recipe: Recipe) -> Shape:
    """Unequal sides that every block and word divides."""
    return (256, 384) if recipe.is_a("fp8-block") else (64, 384)


def with_experts(recipe: Recipe, shape: Shape) -> Shape:
    """Two experts for a scheme whose real layers are stacks. gpt-oss's are, though it takes a matrix too."""
    return (2, *shape) if recipe.is_a("mxfp4-gptoss") and len(shape) == 2 else recipe.stacked(shape, 2)


def layer(recipe: Recipe, shape: Shape | None = None, note: str = "", **numbers: Any) -> PackedLayer:
    """Random contents, but for the given fields of `Numbers`."""
    shape = with_experts(recipe, shape or usual_shape(recipe))
    contents = random_numbers(recipe, shape, note)
    # A pattern is repeated or cut to the size that the layer needs.
    changes: dict[str, Any] = {
        name: np.resize(it, old.shape).astype(old.dtype) if np.ndim(old := getattr(contents, name)) else it
        for name, it in numbers.items()
    }
    return assemble(recipe, replace(contents, **changes), f"{list(shape)}{note and ', '}{note}")


def basic(recipe: Recipe) -> Layers:
    yield layer(recipe)


def even_shapes(recipe: Recipe) -> list[Shape]:
    """Square, tall, wide and smallest."""
    height, width = max(recipe.block[0], 32), recipe.row_step or recipe.block[1] or 32
    return [(256, 256), (12 * height, 2 * width), (height, 9 * width), (height, width)]


def shapes(recipe: Recipe) -> Layers:
    yield from (layer(recipe, shape) for shape in even_shapes(recipe))
    yield layer(recipe, even_shapes(recipe)[-1], "the same shape again")


def large(recipe: Recipe) -> Layers:
    yield layer(recipe, (256 if recipe.is_a("mxfp4-gptoss") or recipe.is_stack else 512, 2176))
    # Longer than one pass of a kernel's threads; and for GPTQ, more groups than a byte can number.
    yield layer(recipe, (max(recipe.block[0], 32), 128 * (257 if recipe.is_a("gptq") else 129)))


def tall(recipe: Recipe) -> Layers:
    """Kernels take another path for many rows, which may need wider rows than the scheme does."""
    width = recipe.row_step or recipe.block[1] or 32
    yield layer(recipe, (1152, 3 * width))
    yield layer(recipe, (4224, width))


def tall_in_small_blocks(recipe: Recipe) -> Layers:
    """Only with these can a row be no multiple of 64."""
    yield from tall(recipe)
    yield layer(replace(recipe, block=other_blocks(recipe)[0]), (1152, 96), "the smallest blocks")


def ragged_shapes(recipe: Recipe) -> list[Shape]:
    width = recipe.row_step or recipe.block[1]
    if recipe.is_a("fp8-block"):
        return [(192, 128), (128, 192), (130, 136), (576, 128), (257, 383), (5, 7)]
    if recipe.is_a("bnb"):
        return [(2, 96), (5, 80), (3, 100), (7, 33), (1, 65), (3, 3)]
    if recipe.is_a("gptq"):
        return [(32, 160), (96, 288), (32, 96)]
    if recipe.is_a("awq"):
        return [(8, 128), (24, 384), (72, 128)]
    if recipe.is_a("mlx-nvfp4"):
        # mlx itself writes no layer with an odd number of these blocks.
        return [(6, 48), (1, 32), (33, 96)]
    return [(7, 3 * width or 45), (1, width or 33), (33, 5 * width or 101)]


def ragged(recipe: Recipe) -> Layers:
    return (layer(recipe, shape) for shape in ragged_shapes(recipe))


def partial_group(recipe: Recipe) -> Layers:
    """4,304 is the width of the feed-forward layers of SigLIP, which many vision models have."""
    return (layer(recipe, shape) for shape in ((4, 4304), (33, 80), (7, 33)))


def channels(recipe: Recipe) -> Layers:
    """Rows that end inside a word, and zero points that do."""
    for asymmetric in (False, True):
        for shape in ((64, 128), (7, 45), (33, 101)):
            note = "asymmetric" if asymmetric else ""
            yield layer(replace(recipe, block=(1, 0), asymmetric=asymmetric), shape, note)


def every_code(recipe: Recipe) -> Layers:
    shape, codes = usual_shape(recipe), finite_codes(recipe)
    yield layer(recipe, note="every code", fields=diagonals(codes, shape))
    for code in (codes[0], codes[-1]):
        yield layer(recipe, note=f"code {code} throughout", fields=np.full(shape, code))


def nan_codes(recipe: Recipe) -> Layers:
    yield layer(recipe, fields=diagonals(np.array([0x7F, 0x7E, 0xFF, 0xFE, 0x38]), usual_shape(recipe)))


def every_scale(recipe: Recipe) -> Layers:
    dtype = "F32" if recipe.is_a("bnb") else recipe.scale_type
    if dtype.startswith("F8"):
        scales = table_of(dtype)[: 255 if dtype == "F8_E8M0" else 127]
    else:
        # From the subnormals of F16 to where a product still fits it.
        scales = rounded(spread_floats("scales", (255,), -24, dtype, binades=31), dtype)
        scales[5::17] = 0
        scales[::3] *= -1 if recipe.is_a("gptq", "mlx") else 1
    if recipe.block == (0, 0):
        yield from (layer(recipe, (32, 64), f"scale {it!s}", scales=it) for it in scales[:8])
    else:
        shape = (2048, 2048) if recipe.is_a("fp8-block-ue8m0") else (512, 384)
        yield layer(recipe, shape, scales=scales)
    for exponent in (-30, -6, 0, 5, 20) if recipe.has_global_scale else ():
        wide = spread_floats("global", (1,), exponent, "F32", binades=2).item()
        yield layer(recipe, note=f"global scale {wide:g}", global_scale=wide)


def nan_scale(recipe: Recipe) -> Layers:
    storage = recipe if recipe.is_a("mx", "mlx") else replace(recipe, scale_storage="F8_E8M0")
    yield layer(storage, scales=np.array([1, np.nan, 0.25, 2, np.nan], np.float32))


def every_zero_point(recipe: Recipe) -> Layers:
    recipe, choices = replace(recipe, asymmetric=True), zero_points(recipe)
    # Zero points are packed along the outputs, and their places in words repeat with this period.
    period, groups = 32 // gcd(32, recipe.bits), 16 if recipe.block[1] else 1
    shape = (max(period * 2**recipe.bits // groups, 64), 16 * (recipe.block[1] or 4))
    run, place = np.divmod(np.arange(shape[0])[:, None], period)
    yield layer(recipe, shape, zeros=choices[(run * groups + place + np.arange(groups)) % len(choices)])
    yield layer(recipe, note="random zero points")


def wrapping_zero_point(recipe: Recipe) -> Layers:
    yield layer(recipe, zeros=np.array([2**recipe.bits, 1, 2, 2**recipe.bits - 1, 1]))


def other_blocks(recipe: Recipe) -> list[tuple[int, int]]:
    if recipe.is_a("fp8"):
        return [(32, 32), (64, 128), (128, 32), (1, 128)]
    if recipe.is_a("bnb"):
        return [(1, width) for width in (32, 128, 256, 512, 1024, 2048, 4096)]
    return [(1, width) for width in (32, 64, 128, *[0] * recipe.is_a("gptq"))]


def block_sizes(recipe: Recipe) -> Layers:
    for height, width in other_blocks(recipe):
        shape = (3, 8192) if recipe.is_a("bnb") else None
        note = f"blocks of {height} x {width}" if width else "one group"
        yield layer(replace(recipe, block=(height, width)), shape, note)


def scale_types(recipe: Recipe) -> Layers:
    if recipe.scale_type == "F8_E8M0":
        return _scales_stored_as(recipe, "F8_E8M0")
    others = [it for it in ("F32", "F16", "BF16") if it != recipe.scale_type]
    return (layer(replace(recipe, scale_type=it), note=f"a model in {it}") for it in others)


def byte_scales(recipe: Recipe) -> Layers:
    return _scales_stored_as(recipe, "U8")


def _scales_stored_as(recipe: Recipe, dtype: str) -> Layers:
    yield layer(replace(recipe, scale_storage=dtype), note=f"{dtype} scales")


def act_order(recipe: Recipe) -> Layers:
    yield layer(replace(recipe, act_order=True))
    yield layer(replace(recipe, act_order=True, block=(1, 32)), (96, 256), "groups of 32")


def symmetric(recipe: Recipe) -> Layers:
    yield layer(replace(recipe, asymmetric=False))


def double_quant(recipe: Recipe) -> Layers:
    for shape, dtype in (((128, 384), "F32"), ((67, 320), "F32"), ((7, 33), "F32"), ((96, 256), "BF16")):
        yield layer(replace(recipe, double_quant=True, scale_type=dtype), shape, f"a model in {dtype}")


def code_storage(recipe: Recipe) -> Layers:
    return (layer(replace(recipe, code_storage=it), note=f"codes stored as {it}") for it in ("BF16", "F32"))


def input_scale(recipe: Recipe) -> Layers:
    yield layer(replace(recipe, input_scale=True))


def other_configs(recipe: Recipe) -> Layers:
    usual = layer(recipe)
    config, defaults = dict(usual.config), {"gptq", "gemm", "fp4", "affine"}
    if recipe.is_a("nvfp4"):
        yield replace(usual, config=config | {"quant_algo": "W4A16_NVFP4"}, label="quant_algo W4A16_NVFP4")
    for key in sorted(config.keys() & {"checkpoint_format", "version", "bnb_4bit_quant_type", "mode"}):
        rest = {name: value for name, value in config.items() if name != key}
        if recipe.is_a("gptq", "awq"):
            yield replace(usual, config=rest | {"format": config[key]}, label=f"format in place of {key}")
        if config[key] in defaults:
            yield replace(usual, config=rest, label=f"no {key}")


def other_names(recipe: Recipe) -> Layers:
    return (
        layer(replace(recipe, stem=stem), note=f"{stem}blocks") for stem in ("down_proj_", "mlp1_weight.")
    )


def experts(recipe: Recipe) -> Layers:
    outputs, inputs = usual_shape(recipe)
    yield layer(recipe, (3, outputs, inputs))
    yield layer(recipe, (1, outputs, 128))
    if not recipe.is_a("fp8"):
        yield layer(recipe, (5, 5, 128))


def to_be_sliced(recipe: Recipe) -> Layers:
    yield layer(recipe, (384, 512) if recipe.is_a("fp8-block") else (96, 512))
    if recipe.is_a("bnb"):
        yield layer(replace(recipe, double_quant=True), (128, 512), "double quantization")
    elif recipe.scheme.startswith("gptq-"):
        yield layer(replace(recipe, act_order=True), (96, 256), "activation order")
    elif recipe.is_a("ct") and recipe.scheme == recipe.base:
        yield layer(replace(recipe, asymmetric=True), (96, 256), "asymmetric")
