"""Where the weights of a product come from: a block type, or a packed scheme with its settings."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import lru_cache
from typing import ClassVar

import numpy as np

from tensorproof.generators.contents import stream
from tensorproof.reference.dtypes.blocks.terms import Array
from tensorproof.reference.products.weights import Weights

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Contents:
    """What a generated layer holds. Without an `exponent`, its scales are ordinary.

    With one, each scale is 2**exponent or twice that, as far as its type reaches, and each code is a small
    multiple of a power of two. `small_groups` keeps the integer scales of groups within what a half type
    holds. `is_extreme` fills rows with the codes at the ends of the range, and makes some scales 0.
    `model_type` is the type of x, which a checkpoint's half scales share. `label` draws other codes.
    """

    exponent: int | None = None
    small_groups: bool = False
    is_extreme: bool = False
    model_type: str = "F32"
    label: str = ""


class Source(ABC):
    """It is hashable, and equal sources make equal weights."""

    hook: ClassVar[str]

    @property
    def dtype_name(self) -> str:
        return ""

    @property
    def scheme_name(self) -> str:
        return ""

    @property
    def feature(self) -> str:
        """Whichever of the two it has."""
        return self.dtype_name or self.scheme_name

    @property
    @abstractmethod
    def block(self) -> int:
        """The inputs under one scale, or 1 if that is a whole row."""

    @property
    def input_step(self) -> int:
        """Inputs are a multiple of this. It is less than a block if a row may end inside one."""
        return self.block

    @property
    def output_step(self) -> int:
        return 1

    @property
    def usual_outputs(self) -> int:
        """Enough for one tile of most kernels, and for two scales along the outputs."""
        return 64

    @property
    def usual_experts(self) -> int:
        """0 unless the real layers are stacks."""
        return 0

    @property
    def can_stack(self) -> bool:
        """Whether checkpoints have stacks of experts in this form."""
        return True

    @property
    def setting(self) -> str:
        """How it differs from the scheme's usual layers."""
        return ""

    def goes_with(self, input_type: str) -> bool:
        """Whether real models multiply such weights by x of this type."""
        return True

    @abstractmethod
    def make(self, shape: Shape, contents: Contents) -> Weights: ...


# The probes of a case share a few layers.
@lru_cache(maxsize=6)
def weights_of(source: Source, shape: Shape, contents: Contents) -> Weights:
    return source.make(shape, contents)


def coin_flips(label: str, shape: Shape) -> Array:
    """0 or 1, as int8."""
    count = int(np.prod(shape))
    return np.unpackbits(stream(label, -(-count // 8)), count=count).reshape(shape).view(np.int8)
