"""The `export.*` cases of each scheme: weights for `quantize_packed`."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any, ClassVar

import numpy as np

from tensorproof.generators import weights
from tensorproof.generators.cases import Verdict, register
from tensorproof.generators.packed import samples
from tensorproof.generators.packed.cases import SchemeCase, authority_of, variants_of
from tensorproof.generators.packed.dialects import DIALECTS, config_of, recipe_for
from tensorproof.generators.packed.recipes import Recipe
from tensorproof.reference.dtypes.blocks.terms import Array
from tensorproof.reference.dtypes.plain import rounded
from tensorproof.reference.packed import SCHEMES

# The first is a block type, which `quantize` writes. Under the second's usual scales every code is 0.
_NOT_EXPORTED = ("gguf-scaled", "ct-int1")
# In fewer tiles, the luck of one large tile decides the error.
_FIGURE_TILES = 64
# A longer tile averages its own errors out, and counts as several.
_LONGEST_TILE = 128


@dataclass(frozen=True)
class Job:
    """One weight to export. With `has_figure`, it is so ordinary that sound exporters have like errors."""

    recipe: Recipe
    weight: Array
    label: str
    has_figure: bool

    @property
    def config(self) -> dict[str, Any]:
        config = config_of(self.recipe)
        if self.recipe.base == "nvfp4-ct":
            # A reader sees this in the tensor, but the library's exporter rounds its scales by it.
            config["config_groups"]["group_0"]["weights"]["scale_dtype"] = "torch.float8_e4m3fn"
        return config


Jobs = Iterator[Job]
Make = Callable[[Recipe], Iterable[Job]]


@dataclass(frozen=True, kw_only=True)
class ExportCase(SchemeCase):
    make: Make
    family: ClassVar[str] = "export"

    @property
    def hooks(self) -> tuple[str, ...]:
        return ("quantize_packed",)

    def jobs(self) -> Jobs:
        return iter(self.make(recipe_for(self.scheme, self.form)))


def _job(recipe: Recipe, weight: Array, note: str = "", has_figure: bool = False) -> Job:
    """BF16 holds each weight, as in real models, so an exporter that casts to it loses nothing."""
    return Job(recipe, rounded(weight, "BF16"), f"{list(weight.shape)}{note and ', '}{note}", has_figure)


@lru_cache(maxsize=16)
def _gaussian(shape: samples.Shape) -> Array:
    return weights.gaussian("export", (shape[0], shape[1]))


def _usual(recipe: Recipe) -> Array:
    return _gaussian(samples.usual_shape(recipe))


def _tile(recipe: Recipe) -> weights.Sides:
    """Under one scale for the whole weight, rows stand in."""
    return recipe.block[0] or 1, recipe.block[1]


def _uneven(recipe: Recipe, shape: samples.Shape | None = None, note: str = "") -> Job:
    weight = weights.uneven(_gaussian(shape or samples.usual_shape(recipe)), _tile(recipe))
    tiles = weight.size // min(_tile(recipe)[1] or weight.shape[1], _LONGEST_TILE)
    return _job(recipe, weight, note, has_figure=tiles >= _FIGURE_TILES)


def _basic(recipe: Recipe) -> Jobs:
    yield _job(recipe, _usual(recipe), has_figure=True)


def _shapes(recipe: Recipe) -> Jobs:
    return (_uneven(recipe, shape) for shape in samples.even_shapes(recipe))


def _large(recipe: Recipe) -> Jobs:
    yield _uneven(recipe, (1152, 128))
    yield _uneven(recipe, (max(recipe.block[0], 32), 33 * 128))


def _ragged(recipe: Recipe) -> Jobs:
    return (_uneven(recipe, shape) for shape in samples.ragged_shapes(recipe))


def _zeros(recipe: Recipe) -> Jobs:
    weight, tile = _usual(recipe), _tile(recipe)
    yield _job(recipe, weights.with_every_other(weight, tile, 0 * weight), "zero tiles", has_figure=True)
    lone = np.where(np.arange(weight.shape[1]) % (tile[1] or weight.shape[1]) == 5, 0.5, 0)
    yield _job(recipe, weights.with_every_other(weight, tile, lone), "zero tiles with an outlier in each row")


def _all_zero(recipe: Recipe) -> Jobs:
    yield _job(recipe, np.zeros_like(_usual(recipe)), "all zeros")


def _tiny(exponents: Iterable[int], recipe: Recipe) -> Jobs:
    weight = _usual(recipe)
    for exponent in exponents:
        mixed = weights.with_every_other(weight, _tile(recipe), weight.astype(np.float64) * 10.0**exponent)
        yield _job(recipe, mixed, f"tiles scaled by 1e{exponent}", has_figure=True)


def _outliers(recipe: Recipe) -> Jobs:
    yield _job(recipe, weights.with_outliers(_usual(recipe)), "outliers", has_figure=True)
    if recipe.code_type == "F8_E4M3":
        # Only so far apart do FP8 tiles suffer under each other's scales.
        small, huge = _usual(recipe) * weights.SMALL, _usual(recipe) * 2.0**16
        yield _job(
            recipe, weights.with_every_other(small, _tile(recipe), huge), "huge tiles beside small ones"
        )


def _magnitudes(recipe: Recipe) -> Jobs:
    # With no scale above its E4M3 ones, NVFP4 loses small weights.
    if recipe.scale_type != "F8_E4M3" or recipe.has_global_scale:
        yield _job(recipe, _usual(recipe) * weights.SMALL, "small weights", has_figure=True)
    yield _job(recipe, _usual(recipe) * weights.LARGE, "large weights", has_figure=True)


def _signs(recipe: Recipe) -> Jobs:
    return (_job(recipe, it, note) for note, it in weights.one_sided(_usual(recipe), _tile(recipe)).items())


def _block_sizes(recipe: Recipe) -> Jobs:
    for block in samples.other_blocks(recipe):
        yield _uneven(replace(recipe, block=block), note=f"blocks of {block[0]} x {block[1] or 'a row'}")


def _with(**settings: Any) -> Make:
    def make(recipe: Recipe) -> Jobs:
        changed = replace(recipe, **settings)
        yield from _basic(changed)
        # Scales that are themselves quantized do not resolve small tiles beside large ones.
        if not changed.double_quant:
            yield _uneven(changed, note="uneven tiles")
            yield from (*_zeros(changed), *_signs(changed))

    return make


def _variants(scheme: str, recipe: Recipe) -> Iterator[tuple[str, Verdict, Make, str]]:
    must, may, settings = Verdict.OPTIONAL, Verdict.EITHER, variants_of(scheme)
    yield "", must, _basic, "gaussian weights get nearest codes, and a sound error."
    yield "shapes", must, _shapes, "square, tall, wide and smallest layers, whose tiles differ in size."
    yield "large", must, _large, "over 1,024 rows, and rows of over 4,096."
    yield "zeros", must, _zeros, "tiles of zeros stay zero, beside ordinary ones."
    yield "all-zero", must, _all_zero, "a layer of zeros, as adapters and gates start out."
    yield "tiny", must, partial(_tiny, (-4, -6, -10, -28)), "tiny tiles stay small, beside ordinary ones."
    yield "subnormal", must, partial(_tiny, (-36, -38)), "tiles of subnormal weights stay small."
    yield "outliers", must, _outliers, "weights of up to 64 deviations among the others."
    yield "magnitudes", must, _magnitudes, "small and large weights have the same error."
    yield "signs", must, _signs, "tiles of one sign, far from zero or constant, are not lost."
    yield "ragged", may, _ragged, "odd sides, and partial blocks where the scheme has them."
    # The config of bitsandbytes has no block size.
    if "block-sizes" in settings and not recipe.is_a("bnb"):
        yield "block-sizes", may, _block_sizes, "other sizes of block or group."
    if "symmetric" in settings:
        yield "symmetric", may, _with(asymmetric=False), "every zero point in the middle of the range."
    if scheme.startswith("ct-"):
        yield "asymmetric", may, _with(asymmetric=True), "a zero point for each scale."
    if "channels" in settings:
        yield "channels", may, _with(block=(1, 0)), "one scale a row."
    if "double-quant" in settings:
        yield "double-quant", may, _with(double_quant=True), "scales that are themselves quantized."


def _register(scheme: str, recipe: Recipe) -> None:
    rule, forms = f"export.{scheme}", DIALECTS[scheme].others if scheme in DIALECTS else {}
    # A form that the config does not name cannot be asked for.
    named = [form for form in forms if config_of(recipe_for(scheme, form)) != config_of(recipe)]
    others = [(form, Verdict.EITHER, _with(), f"its form `{form}`.") for form in named]
    for variant, verdict, make, summary in (*_variants(scheme, recipe), *others):
        case = ExportCase(
            id=f"{rule}/{variant}" if variant else rule,
            verdict=verdict,
            authority=f"rounding to nearest under the stored scales; {authority_of(scheme)}",
            summary=f"{scheme}: {summary}",
            twin=rule if variant else None,
            scheme=scheme,
            make=make,
            form=variant if variant in named else "",
        )
        register(case)


for _scheme in SCHEMES:
    if _scheme not in _NOT_EXPORTED and not (_recipe := recipe_for(_scheme)).is_stack:
        _register(_scheme, _recipe)
