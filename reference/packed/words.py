"""The layouts of GPTQ and AWQ, which several conventions share: fields packed into 32-bit words."""

from dataclasses import replace

import numpy as np

from tensorproof.reference.packed.given import FLOATS, Given, InvalidLayer
from tensorproof.reference.packed.grids import GridLayer
from tensorproof.reference.packed.parts import OUTPUTS, WHOLE, Layout, Part, Shape, codes_part, grid_part
from tensorproof.reference.packed.scaled import require_whole_blocks
from tensorproof.reference.packed.schemes import GPTQ_BITS
from tensorproof.reference.text import brief

WORDS = ("I32", "U32")


def groups_shape(shape: Shape, width: int, groups: int, is_reordered: bool) -> Shape:
    """The shape that the scales cover. Some inputs of a reordered layer still need every group."""
    return (*shape[:-1], max(shape[-1], groups * width)) if is_reordered else shape


def with_groups(layer: GridLayer, given: Given, name: str) -> GridLayer:
    """Add the tensor that gives the group of each input."""
    *stack, _, inputs = layer.shape
    why = f"a weight of {list(layer.shape)}"
    index = given.fetch(given.shaped(name, ("I32", "I64"), [(*stack, inputs)], why))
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


def gptq_layer(given: Given, version: int) -> GridLayer:
    """Version 1 stores each zero point less one."""
    config = given.config
    bits, width, is_reordered = (
        config.choice("bits", GPTQ_BITS),
        config.group_size(),
        config.flag("desc_act", False),
    )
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


def awq_layer(
    given: Given, width: int, names: tuple[str, str, str] = ("qweight", "scales", "qzeros")
) -> GridLayer:
    """`names` are those of the codes, the scales and the zero points."""
    words, block = Layout(bits=4, along=OUTPUTS, transposed=True, interleaved=True), (1, width)
    codes, shape = codes_part(given, names[0], WORDS, words)
    parts = {
        "codes": codes,
        "scale": grid_part(given, names[1], FLOATS, Layout(block, transposed=True), shape),
        "zero": grid_part(given, names[2], WORDS, replace(words, block=block), shape),
    }
    return require_whole_blocks(GridLayer("awq-int4", given.config.values, shape, parts=parts))
