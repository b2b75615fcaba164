"""MLX, whose config has no method."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from tensorproof.reference.packed.arrays import dtype_of, table_of
from tensorproof.reference.packed.convention import Convention
from tensorproof.reference.packed.given import FLOATS, Config, Given
from tensorproof.reference.packed.grids import Formula, GridLayer
from tensorproof.reference.packed.members import Members, words
from tensorproof.reference.packed.overrides import Overrides, without
from tensorproof.reference.packed.parts import PER_TENSOR, Layout, codes_part, grid_part
from tensorproof.reference.packed.scaled import require_whole_blocks
from tensorproof.reference.packed.schemes import MLX_BITS

# The width of a code, its float format, the group size and the float format of a scale.
_FLOAT_MODES = {
    "mxfp4": (4, "F4", 32, "F8_E8M0"),
    "mxfp8": (8, "F8_E4M3", 32, "F8_E8M0"),
    "nvfp4": (4, "F4", 16, "F8_E4M3"),
}
# A global scale is the largest magnitude, which the largest E2M1 times the largest E4M3 stands for.
_NVFP4_RANGE = 6 * 448
# A module's path has a dot, but for these at the top of a model.
_MODULE = re.compile(r"\.|head$|^(?:embed\w*|output|classifier|score|shared|wte|wpe|fc[0-9]?)$")


def _is_override(key: str, value: Any) -> bool:
    """A module has its own settings, or a flag that says whether it has the usual ones."""
    return isinstance(value, Mapping) or (isinstance(value, bool) and bool(_MODULE.search(str(key))))


def _overrides(config: Config) -> Overrides:
    usual = {key: value for key, value in config.items() if not _is_override(key, value)}
    # An override's mode is affine unless it is named.
    inherited = without(usual, "mode")
    by_name = {key: [{**inherited, **own}] for key, own in config.items() if isinstance(own, Mapping)}
    # mlx-vlm takes the names of a language model for those of the same model within a larger one.
    return Overrides([usual], {f"language_model.{key}": own for key, own in by_name.items()} | by_name)


def _read(given: Given) -> GridLayer:
    mode = given.config.choice("mode", ("affine", *_FLOAT_MODES), "affine")
    layer = require_whole_blocks(_affine(given) if mode == "affine" else _floats(given, mode))
    if mode != "nvfp4" or not (given.config.flag("global_scale", False) or "global_scale" in given.arrays):
        return layer
    wide = grid_part(given, "global_scale", ("F32",), Layout(PER_TENSOR), layer.shape)
    layer = replace(layer, parts={**layer.parts, "global": wide}, formula=Formula(global_over=_NVFP4_RANGE))
    return layer.as_scheme("mlx-nvfp4-global")


def _affine(given: Given) -> GridLayer:
    config = given.config
    bits, groups = config.choice("bits", MLX_BITS), Layout((1, config.size("group_size")))
    codes, shape = codes_part(given, "weight", ("U32",), Layout(bits=bits))
    scale = grid_part(given, "scales", FLOATS, groups, shape)
    bias = grid_part(given, "biases", (dtype_of(scale.grid),), groups, shape)
    parts = {"codes": codes, "scale": scale, "bias": bias}
    return GridLayer(f"mlx-affine-int{bits}", config.values, shape, parts=parts)


def _floats(given: Given, mode: str) -> GridLayer:
    bits, code_type, width, scale_type = _FLOAT_MODES[mode]
    given.config.choice("bits", (bits,), bits)
    given.config.choice("group_size", (width,), width)
    codes, shape = codes_part(given, "weight", ("U32",), Layout(bits=bits))
    scale = grid_part(given, "scales", ("U8", scale_type), Layout((1, width)), shape)
    parts = {"codes": codes, "scale": replace(scale, byte_type=scale_type)}
    return GridLayer(f"mlx-{mode}", given.config.values, shape, parts=parts, table=table_of(code_type))


MLX = Convention(
    markers=("bits", "mode"),
    members=Members(
        read=words("bits group_size mode global_scale"),
        idle=words("quantize_input skip_vision skip_vision_non_divisible"),
    ),
    overrides=_overrides,
    read=_read,
)
