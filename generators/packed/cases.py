"""The `packed.*` cases of each scheme."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import ClassVar

from tensorproof.generators.cases import Case, Verdict, register
from tensorproof.generators.packed import samples
from tensorproof.generators.packed.dialects import DIALECTS, recipe_for
from tensorproof.generators.packed.layers import PackedLayer
from tensorproof.generators.packed.recipes import Recipe
from tensorproof.reference.packed import SCHEMES

Make = Callable[[Recipe], Iterable[PackedLayer]]

# By a word of the scheme's name.
_AUTHORITIES = {
    "ct": "compressed-tensors 0.21.0, which defines the format",
    "modelopt": "the checkpoints of NVIDIA's ModelOpt 0.49.0, and the OCP float formats",
    "mlx": "mlx.core.dequantize in mlx 0.32.5, and the OCP float formats",
    "bnb": "the quantizer of bitsandbytes 0.50.2, whose blocks run over the flat weight",
    "gptq": "the GPTQ layers of auto-gptq 0.7.1 and auto-round 0.16.1",
    "awq": "the GEMM layout of autoawq 0.2.9",
    "gptoss": "gpt-oss checkpoints as transformers 5.27.1 reads them, and the OCP MX formats",
    "transformers": "MXFP8 checkpoints as transformers 5.27.1 reads them",
    "fp8": "DeepSeek's FP8 checkpoints, whose config gives the block size",
}
# At most one implementation bears these conventions out.
_UNCONFIRMED = ("fp8-tensor", "fp8-block-modelopt", "mxfp8-transformers", "ct-unpacked-int8")
# The variants that a dialect has whenever its base does.
_SHARED = ("", "shapes", "large", "ragged", "codes", "scales", "slices", "twice", "nan-codes", "scale-255")


@dataclass(frozen=True, kw_only=True)
class SchemeCase(Case):
    """The bare rule is a scheme's basic case, which shows whether the subject has it."""

    scheme: str
    # One of the scheme's other forms.
    form: str = ""

    @property
    def marker(self) -> str:
        return "packed"

    @property
    def extension(self) -> str:
        return "safetensors"

    @property
    def scheme_name(self) -> str:
        return self.scheme


@dataclass(frozen=True, kw_only=True)
class PackedCase(SchemeCase):
    """Layers to decode.

    `is_feature`: only a subject that declares the scheme must take these layers.
    `is_unconfirmed`: only such a subject fails on a difference. `is_disputed`: none does.
    `is_sliced`: the subject also gets legal cuts of each layer. `is_repeated`: a second call follows each.
    `is_excusable`: even such a subject may refuse outright.
    `passes_for_older`: a subject that does not declare the scheme may take it for one that it knows.
    """

    make: Make
    is_feature: bool = False
    is_unconfirmed: bool = False
    is_disputed: bool = False
    is_sliced: bool = False
    is_repeated: bool = False
    is_excusable: bool = False
    passes_for_older: bool = False
    family: ClassVar[str] = "packed"

    @property
    def hooks(self) -> tuple[str, ...]:
        return ("dequantize_packed",)

    def layers(self) -> Iterator[PackedLayer]:
        """The inputs as plain data: each has `.tensors`, `.config`, `.expected()` and `.as_file()`."""
        return iter(self.make(recipe_for(self.scheme, self.form)))


def _variants(recipe: Recipe) -> Iterator[tuple[str, str, Make, str]]:
    """Each with its name, its kind, its layers and its summary."""
    has_e8m0, is_integer = recipe.scale_type == "F8_E8M0", recipe.table is None
    yield "", "required", samples.basic, "one layer with unequal sides and unequal neighbouring scales."
    yield "shapes", "required", samples.shapes, "square, tall, wide and smallest layers."
    yield "large", "required", samples.large, "over a million weights, and rows of over 16,384."
    yield "ragged", "required", samples.ragged, "odd sides, and partial blocks where the scheme has them."
    yield "codes", "required", samples.every_code, "every finite code, at every place in a word."
    yield "scales", "required", samples.every_scale, "every 8-bit scale, or wider ones from 0 to large."
    yield "slices", "sliced", samples.to_be_sliced, "the decode of a slice is the slice of the decode."
    yield "twice", "repeated", samples.basic, "a result stays as it is when the hook is called again."
    if recipe.is_a("gptq", "awq", "bnb-fp4", "mlx-affine", "nvfp4-modelopt"):
        yield "config", "feature", samples.other_configs, "the config's other spellings, and its defaults."
    if recipe.code_type == "F8_E4M3":
        yield "nan-codes", "required", samples.nan_codes, "the codes 0x7F and 0xFF are NaN."
    if has_e8m0:
        yield "scale-255", "disputed", samples.nan_scale, "scale byte 255, read as NaN, infinity or 2**128."
    if is_integer and not recipe.is_a("mlx"):
        summary = "every zero point, at every place in a word."
        yield "zero-points", "required", samples.every_zero_point, summary
    if recipe.is_a("gptq"):
        yield "symmetric", "required", samples.symmetric, "every zero point in the middle of the range."
        yield "act-order", "required", samples.act_order, "activation order: g_idx is shuffled."
    if recipe.is_a("gptq-v1"):
        yield "zero-wrap", "disputed", samples.wrapping_zero_point, "a stored zero point of all ones."
    if recipe.is_a("ct-int"):
        yield "channels", "feature", samples.channels, "one scale a row, and rows that end inside a word."
    if (is_integer or recipe.is_a("fp8-block", "bnb")) and recipe.base != "fp8-block-modelopt":
        yield "block-sizes", "required", samples.block_sizes, "other sizes of block or group."
    if recipe.is_a("fp8-block-ue8m0") or not (
        recipe.scale_type.startswith("F8") or "modelopt" in recipe.base
    ):
        yield "scale-types", "feature", samples.scale_types, "the other dtypes that scales come in."
    if recipe.is_a("fp8-block-ue8m0"):
        yield "byte-scales", "unconfirmed", samples.byte_scales, "exponents in a tensor labelled U8."
    if recipe.is_a("bnb"):
        yield "double-quant", "required", samples.double_quant, "scales that are themselves quantized."
        yield "storage", "feature", samples.code_storage, "the same bytes under the label of a float dtype."
    if recipe.is_a("fp8-tensor", "nvfp4"):
        yield "input-scale", "feature", samples.input_scale, "an activation scale, which plays no part."
    if recipe.is_a("mxfp8-modelopt", "mxfp8-transformers"):
        yield "partial-group", "excusable", samples.partial_group, "rows whose last group is partial."
    if recipe.is_a("mxfp4-gptoss"):
        yield "experts", "required", samples.experts, "stacks of one, three and five experts."
        yield "names", "feature", samples.other_names, "down_proj_blocks, and the original naming."
    elif recipe.is_a("mlx", "ct-int") or recipe.base in ("fp8-block", "fp8-block-ue8m0"):
        yield "experts", "either", samples.experts, "stacks of experts, which a subject may refuse."


def may_pass_for_another(scheme: str) -> bool:
    """Whether a subject that does not declare the scheme may honestly read it in another way."""
    return scheme in _UNCONFIRMED or (scheme in DIALECTS and DIALECTS[scheme].passes_for_older)


@cache
def variants_of(scheme: str) -> frozenset[str]:
    """The names of the scheme's cases, which say what settings it has."""
    return frozenset(name for name, *_ in _scheme_variants(scheme))


def _scheme_variants(scheme: str) -> Iterator[tuple[str, str, Make, str]]:
    variants, dialect = _variants(recipe_for(scheme)), DIALECTS.get(scheme)
    if not dialect:
        yield from variants
        return
    yield from (variant for variant in variants if variant[0] in (*_SHARED, *dialect.variants))
    for form in dialect.others:
        yield form, "form", samples.basic, f"its form `{form}`, which a subject may refuse."


def authority_of(scheme: str) -> str:
    by_word = (text for word, text in _AUTHORITIES.items() if word in scheme.split("-"))
    return DIALECTS[scheme].authority if scheme in DIALECTS else next(by_word)


def _register(scheme: str) -> None:
    rule, dialect, authority = f"packed.{scheme}", DIALECTS.get(scheme), authority_of(scheme)
    tall = samples.tall_in_small_blocks if "block-sizes" in variants_of(scheme) else samples.tall
    last = ("tall", "required", tall, "over 1,024 and 4,096 rows, with an odd count of blocks.")
    for variant, kind, make, summary in (*_scheme_variants(scheme), last):
        case = PackedCase(
            id=f"{rule}/{variant}" if variant else rule,
            verdict=Verdict.EITHER if kind in ("either", "disputed", "form") else Verdict.OPTIONAL,
            authority=f"sound readers disagree; {authority}" if kind == "disputed" else authority,
            summary=f"{scheme}: {summary}",
            twin=rule if variant else None,
            scheme=scheme,
            make=make,
            is_feature=kind in ("feature", "excusable"),
            is_unconfirmed=scheme in _UNCONFIRMED or kind == "unconfirmed",
            is_disputed=kind == "disputed",
            is_sliced=kind == "sliced",
            is_repeated=kind == "repeated",
            is_excusable=kind == "excusable",
            passes_for_older=bool(dialect and dialect.passes_for_older),
            form=variant if kind == "form" else "",
        )
        register(case)


for _scheme in SCHEMES:
    _register(_scheme)
