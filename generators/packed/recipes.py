"""What a generated layer is like, apart from its numbers."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tensorproof.reference.blocks.terms import Array
from tensorproof.reference.dtypes import find_dtype
from tensorproof.reference.packed.arrays import table_of
from tensorproof.reference.packed.schemes import SCHEMES, schemes_named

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

    def is_a(self, *starts: str) -> bool:
        return self.scheme.startswith(starts)

    @property
    def table(self) -> Array | None:
        """The value of each code, unless the codes are integers."""
        return table_of(self.code_type) if self.code_type else BNB_TABLES.get(self.scheme)

    def grid(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """The shape of the scales, with the axes of the weight."""
        if self.is_a("bnb"):
            return (1, -(-int(np.prod(shape)) // self.block[1]))
        sides = (-(-extent // (side or extent)) for extent, side in zip(shape[-2:], self.block, strict=True))
        return (*shape[:-2], *sides)


def _usual(scheme: str) -> Recipe:
    family, words = scheme.removeprefix("mlx-").partition("-")[0], scheme.split("-")
    if family == "fp8":
        block = {"tensor": (0, 0), "channel": (1, 0), "block": (128, 128)}[words[1]]
        if "ue8m0" in words:
            return Recipe(scheme, 8, block, "F8_E8M0", "F8_E4M3", scale_storage="F32")
        return Recipe(scheme, 8, block, "BF16" if "ct" in words else "F32", "F8_E4M3")
    if family == "nvfp4":
        return Recipe(scheme, 4, (1, 16), "F8_E4M3", "F4", scale_storage="U8" if "mlx" in words else None)
    if family in ("mxfp4", "mxfp8"):
        bits = int(family[-1])
        return Recipe(scheme, bits, (1, 32), "F8_E8M0", "F4" if bits == 4 else "F8_E4M3", scale_storage="U8")
    if family == "bnb":
        return Recipe(scheme, 4, (1, 64), "F32")
    bits = int(scheme[-1])
    if family == "ct":
        return Recipe(scheme, bits, (1, 0 if "unpacked" in words else 128), "BF16")
    return Recipe(scheme, bits, (1, 64 if family == "affine" else 128), "F16", asymmetric=family != "affine")


def recipe_for(scheme: str, **changes: Any) -> Recipe:
    """The scheme's usual settings, but for these fields of `Recipe`."""
    if scheme not in SCHEMES:
        raise ValueError(f"{scheme!r} is not one scheme; choose from {', '.join(schemes_named([scheme]))}")
    for field in ("scale_type", "code_type", "scale_storage", "code_storage"):
        if changes.get(field) is not None:
            changes[field] = find_dtype(changes[field]).name
    return replace(_usual(scheme), **changes)
