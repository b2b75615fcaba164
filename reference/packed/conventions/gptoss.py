"""gpt-oss: stacks of experts in MXFP4."""

from tensorproof.reference.packed.arrays import table_of
from tensorproof.reference.packed.convention import Convention
from tensorproof.reference.packed.given import EXPONENTS, Given, InvalidLayer
from tensorproof.reference.packed.grids import GridLayer
from tensorproof.reference.packed.members import Members
from tensorproof.reference.packed.parts import Layout, Part, grid_part
from tensorproof.reference.packed.scaled import MXFP4
from tensorproof.reference.text import brief


def _read(given: Given) -> GridLayer:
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
        "scale": grid_part(
            given, f"{name.removesuffix('blocks')}scales", EXPONENTS, Layout(MXFP4.block), shape
        ),
    }
    return GridLayer("mxfp4-gptoss", given.config.values, shape, parts=parts, table=table_of("F4"))


GPT_OSS = Convention(methods=("mxfp4",), members=Members(idle=("dequantize",)), read=_read)
