"""Weights of the packed schemes, and the settings in which each is tried."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import gcd, prod
from typing import ClassVar

import numpy as np

from tensorproof.generators.contents import stream
from tensorproof.generators.matmul.blocks import EXPONENTS
from tensorproof.generators.matmul.sources import Contents, Shape, Source, coin_flips
from tensorproof.generators.packed.cases import variants_of
from tensorproof.generators.packed.dialects import DIALECTS, recipe_for
from tensorproof.generators.packed.layers import Numbers, assemble
from tensorproof.generators.packed.patterns import random_numbers
from tensorproof.generators.packed.recipes import Recipe
from tensorproof.generators.packed.samples import other_blocks
from tensorproof.reference.declares import HALVES, PRECISIONS
from tensorproof.reference.dtypes.blocks.terms import Array
from tensorproof.reference.packed import read_layer
from tensorproof.reference.products.weights import PackedWeights

# Tensor cores keep some 13 bits of a sum of FP8 products, so those codes are small integers.
_LARGEST_FLOAT_CODE = 8


@dataclass(frozen=True)
class PackedSource(Source):
    """Half scales take the type of a half x. So only another x can try one that `has_other_scale_type`."""

    hook: ClassVar[str] = "linear_packed"
    recipe: Recipe
    note: str = ""
    has_other_scale_type: bool = False

    @property
    def scheme_name(self) -> str:
        return self.recipe.scheme

    @property
    def setting(self) -> str:
        return self.note

    @property
    def block(self) -> int:
        return self.recipe.row_step or self.recipe.block[1] or 1

    @property
    def input_step(self) -> int:
        if self.recipe.is_a("gptq") and not self.recipe.act_order:
            return 32
        is_ragged = self.recipe.is_a("fp8-block", "bnb") and not self._has_whole_blocks
        return 1 if is_ragged else self.block

    @property
    def output_step(self) -> int:
        if self._has_whole_blocks:
            return self.recipe.block[0]
        if self.recipe.is_a("gptq", "awq"):
            return 32 // gcd(32, self.recipe.bits)
        # mlx itself writes no layer with an odd number of these blocks.
        return 2 if self.recipe.is_a("mlx-nvfp4") else 1

    @property
    def usual_outputs(self) -> int:
        return max(2 * self.recipe.block[0], super().usual_outputs)

    @property
    def usual_experts(self) -> int:
        return 2 if self.recipe.is_stack or self.recipe.is_a("mxfp4-gptoss") else 0

    @property
    def can_stack(self) -> bool:
        return bool(self.usual_experts) or "experts" in variants_of(self.feature)

    @property
    def _has_whole_blocks(self) -> bool:
        """Schemes that have FP8 blocks only as another form write no partial ones."""
        return self.recipe.is_a("fp8-block") and not recipe_for(self.feature).is_a("fp8-block")

    def goes_with(self, input_type: str) -> bool:
        return not self.has_other_scale_type or input_type not in HALVES

    def make(self, shape: Shape, contents: Contents) -> PackedWeights:
        recipe, label = self.recipe, f"matmul {contents.label}"
        has_model_type = recipe.scale_type in HALVES or recipe.is_a("bnb")
        if contents.model_type in HALVES and has_model_type:
            recipe = replace(recipe, scale_type=contents.model_type)
        numbers = random_numbers(recipe, shape, label)
        if contents.exponent is not None:
            numbers = _dyadic(recipe, numbers, contents, contents.exponent, f"{self.feature} {shape} {label}")
        given = assemble(recipe, numbers)
        weights = PackedWeights(read_layer(given.tensors, given.config))
        is_inexact = contents.exponent is None or recipe.double_quant or weights.has_constant
        return replace(weights, is_dyadic=not is_inexact)


def _dyadic(recipe: Recipe, numbers: Numbers, contents: Contents, exponent: int, label: str) -> Numbers:
    grid, scale_type = numbers.scales.shape, "F32" if recipe.is_a("bnb") else recipe.scale_type
    lowest, highest = EXPONENTS[scale_type]
    own = min(max(exponent, lowest), highest - 1)
    doubled, negated = coin_flips(f"{label} scales", (2, *grid))
    scales = np.ldexp(np.ones(grid, np.float32), own + doubled)
    if contents.is_extreme and scale_type != "F8_E8M0" and scales.size > 1:
        scales.reshape(-1)[5::11] = 0
    numbers = replace(numbers, fields=_dyadic_fields(recipe, numbers.fields.shape, contents, label))
    if numbers.biases is not None:
        scales *= 1 - 2 * negated
        zeros = stream(f"{label} biases", scales.size).reshape(grid).astype(np.float32) % 2**recipe.bits
        numbers = replace(numbers, biases=-scales * zeros)
    if recipe.has_global_scale:
        # Neighbouring experts differ, and none has 1, which a kernel could leave out unseen.
        shape = np.shape(numbers.global_scale)
        shifts = exponent - own + 2 * (np.indices(shape).sum(axis=0) % 2) - 1
        wide = np.ldexp(np.float32(1), -shifts if recipe.is_a("nvfp4-ct") else shifts)
        numbers = replace(numbers, global_scale=wide)
    return replace(numbers, scales=scales)


def _dyadic_fields(recipe: Recipe, shape: Shape, contents: Contents, label: str) -> Array:
    choices, table = np.arange(2**recipe.bits), recipe.table
    if table is not None:
        with np.errstate(invalid="ignore"):
            is_round = table * (4 if recipe.bits == 4 else 1) % 1 == 0
        choices = np.flatnonzero(is_round & (np.abs(table) <= _LARGEST_FLOAT_CODE))
        choices = choices[np.argsort(table[choices], kind="stable")]
    by_byte = choices[np.arange(256) % len(choices)].astype(np.uint8)
    fields = by_byte.take(stream(f"{label} codes", prod(shape))).reshape(shape)
    if contents.is_extreme:
        fields[..., 0::4, :], fields[..., 1::4, :] = choices[0], choices[-1]
    return fields


def usual_source(scheme: str) -> PackedSource:
    return PackedSource(recipe_for(scheme))


def other_forms(scheme: str) -> Iterator[PackedSource]:
    """The settings that a kernel may have without the usual ones."""
    recipe = recipe_for(scheme)
    if "symmetric" in variants_of(scheme):
        yield PackedSource(replace(recipe, asymmetric=False), "symmetric")
    for form in DIALECTS[scheme].others if scheme in DIALECTS else ():
        yield PackedSource(recipe_for(scheme, form), f"the form {form}")


def other_settings(source: PackedSource) -> Iterator[PackedSource]:
    """Those that the packed suite has for the scheme, each on top of the source's own."""
    recipe, variants = source.recipe, variants_of(source.feature)

    def but(note: str, **changes: object) -> PackedSource:
        changed = replace(recipe, **changes)  # type: ignore[arg-type]
        return PackedSource(changed, ", ".join(filter(None, [source.note, note])), "scale_type" in changes)

    yield from (it for it in (usual_source(source.feature), *other_forms(source.feature)) if it != source)
    if "block-sizes" in variants:
        for height, width in other_blocks(recipe):
            if (height, width) != recipe.block:
                yield but(f"blocks of {height} x {width}" if width else "one group", block=(height, width))
    if "channels" in variants:
        yield but("one scale a row", block=(1, 0))
    if "zero-points" in variants and not recipe.asymmetric:
        yield but("asymmetric", asymmetric=True)
    if "act-order" in variants:
        yield but("activation order", act_order=True)
    if "double-quant" in variants:
        yield but("double quantization", double_quant=True)
    if "scale-types" in variants and not recipe.scale_type.startswith("F8"):
        others = (dtype for dtype in PRECISIONS if dtype != recipe.scale_type)
        yield from (but(f"a model in {dtype}", scale_type=dtype) for dtype in others)
    if "names" in variants:
        yield but("down_proj_blocks", stem="down_proj_")
