"""What a config promises beyond the formula. Kernels rely on it, although the reference reads on."""

from dataclasses import replace

import numpy as np

from tensorproof.conformance.compare.quantized.stored import is_power_of_two
from tensorproof.conformance.core.results import Finding, Outcome
from tensorproof.conformance.suites.packed.exporters.reading import block_of
from tensorproof.generators.packed.dialects import config_of
from tensorproof.generators.packed.recipes import BNB_TABLES, Recipe
from tensorproof.reference.packed.arrays import dtype_of
from tensorproof.reference.packed.grids import GridLayer
from tensorproof.reference.packed.layer import Factors, Layer

OTHER_CODES = "code-type"


def broken_promise(recipe: Recipe, layer: Layer, factors: Factors) -> Finding | None:
    # The fnuz form is E4M3 too, and its tensor says so.
    if recipe.code_type == "F8_E4M3" and isinstance(layer, GridLayer):
        found = dtype_of(layer.parts["codes"].grid)
        if found.startswith("F8_E5M2"):
            return Finding(Outcome.WRONG_VALUE, f"the codes are {found}, not F8_E4M3", symptom=OTHER_CODES)
    if headline := _broken(recipe, layer, factors):
        return Finding(Outcome.WRONG_VALUE, headline, symptom="config")
    return None


def _broken(recipe: Recipe, layer: Layer, factors: Factors) -> str:
    found, asked = (_sides(block, layer) for block in (block_of(layer), recipe.block))
    # Where the shapes alone say it, an exporter may choose.
    if found != asked and config_of(replace(recipe, block=block_of(layer))) != config_of(recipe):
        return f"a scale serves {found[0]} x {found[1]} weights; the config says {asked[0]} x {asked[1]}"
    if recipe.scale_type == "F8_E8M0" and not is_power_of_two(factors.scale[factors.scale != 0]).all():
        return "the config says that the scales are powers of two, and not all are"
    if recipe.is_a("gptq") and not recipe.asymmetric and np.any(factors.zero != 2 ** (layer.bits - 1)):
        return f"the config says sym, but not every zero point is {2 ** (layer.bits - 1)}"
    if recipe.double_quant and "weight.nested_absmax" not in layer.tensors():
        return "the config asks for double quantization, but the scales are not quantized"
    table = BNB_TABLES.get(recipe.base)
    # bitsandbytes' kernels have the table built in, and its FP4 one to fewer digits.
    if table is not None and factors.table is not None and not np.allclose(table, factors.table, atol=1e-4):
        return f"tensor 'weight.quant_map' is not the table of {recipe.base}"
    return ""


def _sides(block: tuple[int, int], layer: Layer) -> tuple[int, ...]:
    return tuple(min(side or extent, extent) for side, extent in zip(block, layer.shape, strict=True))
