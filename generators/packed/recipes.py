"""What a generated layer is like, apart from its numbers."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np

from tensorproof.reference.dtypes.blocks.terms import Array
from tensorproof.reference.packed.arrays import table_of

# fmt: off
_NF4 = (
    -1, -0.6961928009986877, -0.5250730514526367, -0.39491748809814453, -0.28444138169288635,
    -0.18477343022823334, -0.09105003625154495, 0, 0.07958029955625534, 0.16093020141124725,
    0.24611230194568634, 0.33791524171829224, 0.44070982933044434, 0.5626170039176941, 0.7229568362236023, 1,
)
# fmt: on
_FP4_TWELFTHS = (0, 0.0625, 8, 12, 4, 6, 2, 3, 0, -0.0625, -8, -12, -4, -6, -2, -3)
BNB_TABLES: dict[str, Array] = {
    "bnb-nf4": np.array(_NF4, np.float32),
    "bnb-fp4": np.array(_FP4_TWELFTHS, np.float32) / 12,
}


@dataclass(frozen=True)
class Recipe:
    """`block` is the outputs and inputs under one scale, with 0 for all of them.

    `scale_type` is the float format of a scale, and for bitsandbytes the model's dtype. `scale_storage`
    and `code_storage` are other dtypes to store them in. `stem` begins the tensor names of gpt-oss.
    """

    scheme: str
    bits: int
    block: tuple[int, int]
    scale_type: str
    code_type: str | None = None
    asymmetric: bool = False
    act_order: bool = False
    double_quant: bool = False
    input_scale: bool = False
    scale_storage: str | None = None
    code_storage: str | None = None
    stem: str = "gate_up_proj_"
    # The scheme whose codes and scales these are. It differs from `scheme` in a dialect.
    base: str = field(kw_only=True)
    is_stack: bool = False
    # Each expert has so many projections with a global scale and a shape of their own. With 0, all share one.
    fused: int = 0
    # Rows are a multiple of this, where that is more than a block.
    row_step: int = 0

    def is_a(self, *starts: str) -> bool:
        return self.base.startswith(starts)

    @property
    def has_global_scale(self) -> bool:
        return self.is_a("nvfp4") or (self.is_a("mlx") and bool(self.fused))

    def runs(self, outputs: int) -> int:
        """How many projections an expert of so many outputs fuses."""
        return 1 if not self.fused or outputs % self.fused else self.fused

    def stacked(self, shape: tuple[int, ...], experts: int) -> tuple[int, ...]:
        """The shape with an axis of so many experts, if the scheme needs one and it has none."""
        return (experts, *shape) if self.is_stack and len(shape) == 2 else shape

    @property
    def table(self) -> Array | None:
        """The value of each code, unless the codes are integers."""
        return table_of(self.code_type) if self.code_type else BNB_TABLES.get(self.base)

    def grid(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """The shape of the scales, with the axes of the weight."""
        if self.is_a("bnb"):
            return (1, -(-int(np.prod(shape)) // self.block[1]))
        if self.is_stack and self.block == (0, 0):
            return (1, 1, 1)
        sides = (-(-extent // (side or extent)) for extent, side in zip(shape[-2:], self.block, strict=True))
        return (*shape[:-2], *sides)


def usual_recipe(scheme: str) -> Recipe:
    """For a scheme that is its own base."""
    recipe = partial(Recipe, scheme, base=scheme)
    family, words = scheme.removeprefix("mlx-").partition("-")[0], scheme.split("-")
    if family == "fp8":
        block = {"tensor": (0, 0), "channel": (1, 0), "block": (128, 128)}[words[1]]
        if "ue8m0" in words:
            return recipe(8, block, "F8_E8M0", "F8_E4M3", scale_storage="F32")
        return recipe(8, block, "BF16" if "ct" in words else "F32", "F8_E4M3")
    if family == "nvfp4":
        return recipe(4, (1, 16), "F8_E4M3", "F4", scale_storage="U8" if "mlx" in words else None)
    if family in ("mxfp4", "mxfp8"):
        bits = int(family[-1])
        return recipe(bits, (1, 32), "F8_E8M0", "F4" if bits == 4 else "F8_E4M3", scale_storage="U8")
    if family == "bnb":
        return recipe(4, (1, 64), "F32")
    bits = int(scheme[-1])
    if family == "ct":
        return recipe(bits, (1, 0 if "unpacked" in words else 128), "BF16")
    return recipe(bits, (1, 64 if family == "affine" else 128), "F16", asymmetric=family != "affine")
