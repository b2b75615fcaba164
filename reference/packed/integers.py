"""GPTQ, AWQ and MLX: fields packed into 32-bit words."""

from dataclasses import replace

import numpy as np

from tensorproof.reference.packed.arrays import dtype_of, table_of
from tensorproof.reference.packed.given import FLOATS, Given, InvalidLayer
from tensorproof.reference.packed.grids import GridLayer
from tensorproof.reference.packed.parts import OUTPUTS, WHOLE, Layout, Part, Shape, codes_part, grid_part
from tensorproof.reference.packed.schemes import GPTQ_BITS, MLX_BITS
from tensorproof.reference.text import brief

WORDS = ("I32", "U32")
# The width of a code, its float format, the group size and the float format of a scale.
_MLX_FLOATS = {
    "mxfp4": (4, "F4", 32, "F8_E8M0"),
    "mxfp8": (8, "F8_E4M3", 32, "F8_E8M0"),
    "nvfp4": (4, "F4", 16, "F8_E4M3"),
}


def groups_shape(shape: Shape, width: int, groups: int, is_reordered: bool) -> Shape:
    """The shape that the scales cover. Some inputs of a reordered layer still need every group."""
    return (*shape[:-1], max(shape[-1], groups * width)) if is_reordered else shape


def with_groups(layer: GridLayer, given: Given, name: str) -> GridLayer:
    """Add the tensor that gives the group of each input."""
    *stack, _, inputs = layer.shape
    index = given.shaped(name, ("I32", "I64"), [(*stack, inputs)], f"a weight of {list(layer.shape)}")
    groups, width = layer.parts["scale"].grid.shape[-1], layer.parts["scale"].layout.block[1] or inputs
    if not 0 <= index.min() <= index.max() < groups:
        found = f"tensor {brief(name)} holds groups {index.min()} to {index.max()}"
        raise InvalidLayer(f"{found}, but the scales have only 0 to {groups - 1}")
    parts = {
        **layer.parts,
        "groups": Part(name, index[..., None, :], Layout((WHOLE, 1)), lambda it: it[..., 0, :]),
    }
    shuffled = groups != -(-inputs // width) or bool((index != np.arange(inputs) // width).any())
    for role in {"scale", "zero"} & parts.keys() if shuffled else ():
        parts[role] = replace(parts[role], layout=replace(parts[role].layout, block=(1, WHOLE)))
    return replace(layer, parts=parts, shuffled=shuffled)


def read_gptq(given: Given) -> GridLayer:
    """Only the config tells v1, which stores each zero point less one, from v2."""
    config = given.config
    bits, width = config.choice("bits", GPTQ_BITS), config.group_size()
    labels = {
        config.choice(it, ("gptq", "gptq_v2")) for it in ("checkpoint_format", "format") if config.get(it)
    }
    if len(labels) > 1:
        raise config.refuse(
            "format", f"the same as checkpoint_format, {brief(config.get('checkpoint_format'))}"
        )
    version, is_reordered = 2 if "gptq_v2" in labels else 1, config.flag("desc_act", False)
    codes, shape = codes_part(given, "qweight", WORDS, Layout(bits=bits, transposed=True))
    covered = groups_shape(shape, width, given.array("scales", FLOATS, (2, 3)).shape[-2], is_reordered)
    parts = {
        "codes": codes,
        "scale": grid_part(given, "scales", FLOATS, Layout((1, width), transposed=True), covered),
        "zero": grid_part(
            given, "qzeros", WORDS, Layout((1, width), bits, OUTPUTS, transposed=True), covered
        ),
    }
    layer = GridLayer(
        f"gptq-v{version}-int{bits}", config.values, shape, parts=parts, zero_offset=2 - version
    )
    return (
        with_groups(layer, given, "g_idx") if (is_reordered and width) or "g_idx" in given.arrays else layer
    )


def read_awq(given: Given) -> GridLayer:
    config = given.config
    for key in ("version", "format"):
        config.choice(key, ("gemm",), "gemm")
    config.choice("bits", (4,), config.get("w_bit", 4))
    config.choice("zero_point", (True,), True)
    words, block = Layout(bits=4, along=OUTPUTS, transposed=True, interleaved=True), (1, config.group_size())
    codes, shape = codes_part(given, "qweight", WORDS, words)
    parts = {
        "codes": codes,
        "scale": grid_part(given, "scales", FLOATS, Layout(block, transposed=True), shape),
        "zero": grid_part(given, "qzeros", WORDS, replace(words, block=block), shape),
    }
    return GridLayer("awq-int4", config.values, shape, parts=parts)


def read_mlx(given: Given) -> GridLayer:
    config = given.config
    mode = config.choice("mode", ("affine", *_MLX_FLOATS), "affine")
    if mode != "affine":
        return _read_mlx_floats(given, mode)
    bits, groups = config.choice("bits", MLX_BITS), Layout((1, config.size("group_size")))
    codes, shape = codes_part(given, "weight", ("U32",), Layout(bits=bits))
    scale = grid_part(given, "scales", FLOATS, groups, shape)
    bias = grid_part(given, "biases", (dtype_of(scale.grid),), groups, shape)
    parts = {"codes": codes, "scale": scale, "bias": bias}
    return GridLayer(f"mlx-affine-int{bits}", config.values, shape, parts=parts)


def _read_mlx_floats(given: Given, mode: str) -> GridLayer:
    bits, code_type, width, scale_type = _MLX_FLOATS[mode]
    given.config.choice("bits", (bits,), bits)
    given.config.choice("group_size", (width,), width)
    if "biases" in given.arrays:
        raise InvalidLayer(f"the layer has 'biases', which the mode {mode} has not")
    codes, shape = codes_part(given, "weight", ("U32",), Layout(bits=bits))
    scale = grid_part(given, "scales", ("U8", scale_type), Layout((1, width)), shape)
    parts = {"codes": codes, "scale": replace(scale, byte_type=scale_type)}
    return GridLayer(f"mlx-{mode}", given.config.values, shape, parts=parts, table=table_of(code_type))
