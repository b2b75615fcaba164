"""The schemes whose codes are small floats: FP8, NVFP4, MXFP4 and MXFP8."""

from collections.abc import Sequence
from dataclasses import replace

from tensorproof.reference.packed.arrays import dtype_of, table_of
from tensorproof.reference.packed.given import EXPONENTS, FLOATS, Given, InvalidLayer
from tensorproof.reference.packed.grids import GridLayer
from tensorproof.reference.packed.parts import WHOLE, Block, Layout, Part, codes_part, grid_part
from tensorproof.reference.text import brief

PER_TENSOR, PER_CHANNEL = (WHOLE, WHOLE), (1, WHOLE)
MX_BLOCK, NV_BLOCK = (1, 32), (1, 16)
_FP8 = ("F8_E4M3", "F8_E5M2", "F8_E4M3FNUZ", "F8_E5M2FNUZ")


def fp8(
    given: Given, scheme: str, scale: str, block: Block, scale_types: Sequence[str] = (*FLOATS, *EXPONENTS)
) -> GridLayer:
    """Always a product, even where the scale is called an inverse. Edge blocks are partial."""
    codes, shape = codes_part(given, "weight", _FP8, Layout(bits=8))
    parts = {"codes": codes, "scale": grid_part(given, scale, scale_types, Layout(block), shape)}
    return GridLayer(scheme, given.config.values, shape, parts=parts, table=table_of(dtype_of(codes.grid)))


def fp4(given: Given, scheme: str, name: str, block: Block, scale_types: Sequence[str]) -> GridLayer:
    codes, shape = codes_part(given, name, ("U8",), Layout(bits=4))
    parts = {"codes": codes, "scale": grid_part(given, "weight_scale", scale_types, Layout(block), shape)}
    return GridLayer(scheme, given.config.values, shape, parts=parts, table=table_of("F4"))


def nvfp4(given: Given, scheme: str, name: str, global_scale: str, divides: bool) -> GridLayer:
    layer = fp4(given, scheme, name, NV_BLOCK, ("F8_E4M3",))
    part = grid_part(given, global_scale, FLOATS, Layout(PER_TENSOR), layer.shape)
    return replace(layer, parts={**layer.parts, "global": part}, divides=divides)


def read_fp8(given: Given) -> GridLayer:
    """DeepSeek's convention. Without a block size there is one scale."""
    config, scale = given.config, given.either("weight_scale_inv", "weight_scale")
    if config.get("weight_block_size") is None:
        if scale in given.arrays and (grid := given.arrays[scale]).ndim > 1 and max(grid.shape[-2:]) > 1:
            raise config.refuse("weight_block_size", f"given, since {brief(scale)} holds a grid of scales")
        return fp8(given, "fp8-tensor", given.either("weight_scale", "weight_scale_inv"), PER_TENSOR)
    height, width = config.sizes("weight_block_size", (2,))
    scheme = "fp8-block-ue8m0" if config.get("scale_fmt") == "ue8m0" else "fp8-block"
    return fp8(given, scheme, scale, (height, width))


def read_mxfp8(given: Given) -> GridLayer:
    scale = given.either("weight_scale_inv", "weight_scale")
    return fp8(given, "mxfp8-transformers", scale, MX_BLOCK, EXPONENTS)


def read_modelopt(given: Given) -> GridLayer:
    blocks = {
        "FP8": ("fp8-tensor-modelopt", PER_TENSOR),
        "FP8_PER_CHANNEL_PER_TOKEN": ("fp8-channel-modelopt", PER_CHANNEL),
        "FP8_PB_WO": ("fp8-block-modelopt", (128, 128)),
    }
    algorithm = given.config.choice("quant_algo", [*blocks, "MXFP8", "NVFP4", "W4A16_NVFP4"])
    if algorithm == "MXFP8":
        return fp8(given, "mxfp8-modelopt", "weight_scale", MX_BLOCK, EXPONENTS)
    if algorithm in blocks:
        return fp8(given, blocks[algorithm][0], "weight_scale", blocks[algorithm][1], FLOATS)
    return nvfp4(given, "nvfp4-modelopt", "weight", "weight_scale_2", divides=False)


def read_gptoss(given: Given) -> GridLayer:
    """`NAME_blocks` and `NAME_scales`, or the same with a dot."""
    names = [name for name in given.arrays if str(name).endswith("blocks")]
    if len(names) > 1:
        raise InvalidLayer(f"the tensors {brief(names)} belong to several layers; give one at a time")
    stems = [it.removesuffix("scales") for it in given.arrays if str(it).endswith("scales")]
    name = names[0] if names else f"{stems[0] if stems else '*_'}blocks"
    rows = given.array(name, ("U8",), ranks=(3, 4)).shape[:-1]
    blocks = given.shaped(name, ("U8",), [(*rows, 16)], "a block of 32 codes")
    shape, grid = (*rows[:-1], 32 * rows[-1]), blocks.reshape(*rows[:-1], -1)
    parts = {
        "codes": Part(name, grid, Layout(bits=4), lambda it: it.reshape(*it.shape[:-1], -1, 16)),
        "scale": grid_part(given, f"{name.removesuffix('blocks')}scales", EXPONENTS, Layout(MX_BLOCK), shape),
    }
    return GridLayer("mxfp4-gptoss", given.config.values, shape, parts=parts, table=table_of("F4"))
