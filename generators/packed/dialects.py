"""The schemes that keep the codes and scales of another, their base, under other names or another config."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tensorproof.generators.packed import configs
from tensorproof.generators.packed.recipes import Recipe, usual_recipe
from tensorproof.reference.dtypes.blocks.terms import Array
from tensorproof.reference.dtypes.table import find_dtype
from tensorproof.reference.packed.schemes import SCHEMES, schemes_named

Arrays = dict[str, Array]
# Fields of `Recipe`.
Form = Mapping[str, Any]


@dataclass(frozen=True, kw_only=True)
class Dialect:
    authority: str
    usual: Form
    # Its other granularities or widths, by the name of their case. A subject may refuse them.
    others: Mapping[str, Form] = field(default_factory=dict)
    config: Callable[[Recipe], dict[str, Any]] = configs.base_config
    # What becomes of the base's arrays, and then of their names.
    change: Callable[[Recipe, Arrays], Arrays] = lambda recipe, arrays: arrays
    names: Mapping[str, str] = field(default_factory=dict)
    # The variants of its base that it has too, beyond those that every scheme has.
    variants: tuple[str, ...] = ()
    # A reader that is older than the scheme takes its config for that of another.
    passes_for_older: bool = False


def _flat_rows(recipe: Recipe, arrays: Arrays) -> Arrays:
    """A value for each row is a vector, and one for the tensor a scalar."""
    shape = {(1, 0): (-1,), (0, 0): ()}.get(recipe.block)
    grids = ("weight_scale", "weight_zero_point") if shape is not None else ()
    return {name: array.reshape(shape) if name in grids else array for name, array in arrays.items()}


def _inverted(recipe: Recipe, arrays: Arrays) -> Arrays:
    name = "weight_scale" if "weight_scale" in arrays else "weight_scale_inv"
    scales = _flat_rows(recipe, arrays)[name]
    return arrays | {name: np.asarray(1 / np.where(scales == 0, 1, scales), scales.dtype)}


def _as_matrices(recipe: Recipe, arrays: Arrays) -> Arrays:
    return arrays | {"weight_scale": np.atleast_2d(arrays["weight_scale"])}


def _signed_bytes(recipe: Recipe, arrays: Arrays) -> Arrays:
    return arrays | {"weight_packed": arrays["weight_packed"].view(np.int8)}


def _with_zero_points(recipe: Recipe, arrays: Arrays) -> Arrays:
    return _flat_rows(recipe, {"weight_zero_point": np.zeros(arrays["weight_scale"].shape, np.int8)} | arrays)


def _without_groups(recipe: Recipe, arrays: Arrays) -> Arrays:
    return {name: array for name, array in arrays.items() if name != "g_idx" or recipe.act_order}


def _largest_of_rows(recipe: Recipe, arrays: Arrays) -> Arrays:
    largest = arrays["weight_scale"].reshape(-1) * np.float32(127)
    return arrays | {"weight_scale": largest, "weight_format": np.zeros((), np.uint8)}


def _inputs_first(recipe: Recipe, arrays: Arrays) -> Arrays:
    if not recipe.is_a("nvfp4"):
        return _flat_rows(recipe, arrays)
    return arrays | {name: arrays[name].swapaxes(1, 2) for name in ("weight", "weight_scale")}


def _shapes_of_halves(recipe: Recipe, arrays: Arrays) -> Arrays:
    if "weight_shape" not in arrays:
        return arrays
    experts, outputs, inputs = arrays["weight_shape"]
    fused = recipe.runs(outputs)
    return arrays | {
        "weight_shape": np.tile(np.array([outputs // fused, inputs], np.int64), (experts, fused))
    }


def _gguf_blocks(recipe: Recipe, arrays: Arrays) -> Arrays:
    """Four scales, then four groups of 16 codes in which byte j holds elements j and j + 8."""
    pairs, rows = arrays["weight"], arrays["weight"].shape[:-1]
    groups = np.stack([pairs & 15, pairs >> 4], -1).reshape(*rows, -1, 2, 8)
    codes = (groups[..., 0, :] | groups[..., 1, :] << 4).reshape(*rows, -1, 32)
    blocks = np.concatenate([arrays["weight_scale"].view(np.uint8).reshape(*rows, -1, 4), codes], -1)
    rest = {name: array for name, array in arrays.items() if not name.startswith("weight")}
    return {"weight": blocks.reshape(*rows, -1), "scale": arrays["weight_scale_2"].reshape(-1), **rest}


_TENSOR, _CHANNEL, _BLOCK = ({"base": base} for base in ("fp8-tensor", "fp8-channel-modelopt", "fp8-block"))
_ROWS = {"base": "ct-unpacked-int8", "scale_type": "F32"}
_WHOLE = {**_ROWS, "block": (0, 0)}
_STACK = {"is_stack": True}
_FUSED = {**_STACK, "fused": 2}
_TORCHAO_NAMES = {"weight": "_weight_qdata"} | {
    name: f"_{name}" for name in ("weight_scale", "weight_zero_point")
}
_COMFY = "ComfyUI's loader, and comfy-kitchen 0.2.44"
_DEEPSEEK = "the converter of DeepSeek-V4, and transformers 5.27.1"
_QUARK = "the exporter and the importer of AMD's Quark 0.13"
_AUTOROUND = "the exporter and the layers of auto-round 0.16.1"
_TORCHAO = "the safetensors files of torchao 0.18.0"

DIALECTS = {
    "gptqmodel-fp8": Dialect(
        authority="the FP8 writer of GPTQModel 7.7.0, whose scales are inverses",
        usual=_CHANNEL,
        others={"tensor": _TENSOR, "block": _BLOCK},
        config=configs.gptqmodel_fp8,
        change=_inverted,
        names={"weight_scale": "weight_scale_inv"},
        passes_for_older=True,
    ),
    "mistral-fp8": Dialect(
        authority="Mistral's checkpoints as vLLM 0.36.0 reads them",
        usual={**_TENSOR, "scale_type": "BF16"},
        others={"channel": _CHANNEL, "block": _BLOCK},
        config=configs.mistral,
        names={
            "weight_scale": "qscale_weight",
            "weight_scale_inv": "qscale_weight",
            "input_scale": "qscale_act",
        },
        variants=("input-scale",),
    ),
    "fbgemm-fp8": Dialect(
        authority="the fbgemm_fp8 quantizer of transformers 5.27.1",
        usual=_CHANNEL,
        config=lambda recipe: {"quant_method": "fbgemm_fp8", "activation_scale_ub": 1200.0},
    ),
    "deepseek-v4-fp8": Dialect(
        authority=_DEEPSEEK,
        usual={"base": "fp8-block-ue8m0", "scale_storage": None},
        others={"float-scales": _BLOCK},
        names={"weight_scale_inv": "scale"},
        passes_for_older=True,
    ),
    "deepseek-v4-fp4": Dialect(
        authority=_DEEPSEEK,
        usual={"base": "mxfp4-ct", "scale_storage": None},
        config=lambda recipe: configs.base_config(usual_recipe("fp8-block-ue8m0")) | {"expert_dtype": "fp4"},
        change=_signed_bytes,
        names={"weight_packed": "weight", "weight_scale": "scale"},
        passes_for_older=True,
    ),
    "comfy-scaled-fp8": Dialect(
        authority=_COMFY,
        usual=_TENSOR,
        config=lambda recipe: {"quant_method": "comfy", "format": "scaled_fp8"},
        names={"weight_scale": "scale_weight", "input_scale": "scale_input"},
        variants=("input-scale",),
    ),
    "comfy-fp8": Dialect(
        authority=_COMFY,
        usual=_TENSOR,
        config=lambda recipe: {"quant_method": "comfy", "format": "float8_e4m3fn"},
        variants=("input-scale",),
    ),
    "comfy-int8": Dialect(
        authority=_COMFY,
        usual=_ROWS,
        others={"tensor": _WHOLE},
        config=lambda recipe: {"quant_method": "comfy", "format": "int8_tensorwise"},
        change=lambda recipe, arrays: arrays if recipe.block[0] else _flat_rows(recipe, arrays),
    ),
    "torchao-int8": Dialect(
        authority=_TORCHAO,
        usual=_ROWS,
        others={
            "tensor": _WHOLE,
            "groups": {**_ROWS, "block": (1, 32), "scale_type": "BF16", "asymmetric": True},
        },
        config=configs.torchao,
        names=_TORCHAO_NAMES,
    ),
    "torchao-fp8": Dialect(
        authority=_TORCHAO,
        usual=_CHANNEL,
        others={"tensor": _TENSOR},
        config=configs.torchao,
        change=_as_matrices,
        names=_TORCHAO_NAMES,
    ),
    "quark-fp8": Dialect(
        authority=_QUARK,
        usual={**_TENSOR, "scale_type": "BF16"},
        others={"channel": _CHANNEL, "block": _BLOCK},
        config=configs.quark,
        change=_flat_rows,
        names={"weight_scale_inv": "weight_scale"},
        variants=("input-scale", "scale-types"),
    ),
    "quark-int8": Dialect(
        authority=_QUARK,
        usual={"base": "ct-unpacked-int8"},
        others={"tensor": {**_WHOLE, "asymmetric": True}},
        config=configs.quark,
        change=_with_zero_points,
        variants=("zero-points", "scale-types"),
    ),
    "quark-mxfp4": Dialect(
        authority=_QUARK, usual={"base": "mxfp4-ct"}, config=configs.quark, names={"weight_packed": "weight"}
    ),
    "quark-uint4": Dialect(
        authority=_QUARK,
        usual={"base": "awq-int4", "scale_type": "BF16"},
        config=configs.quark,
        names={"qweight": "weight", "scales": "weight_scale", "qzeros": "weight_zero_point"},
        variants=("zero-points", "block-sizes"),
    ),
    **{
        f"autoround-gptq-v{version}": Dialect(
            authority=_AUTOROUND,
            usual={"base": f"gptq-v{version}-int4"},
            others={f"int{bits}": {"base": f"gptq-v{version}-int{bits}"} for bits in (2, 3, 8)},
            config=configs.autoround,
            change=_without_groups,
            variants=("zero-points", "symmetric", "block-sizes"),
        )
        for version in (1, 2)
    },
    "autoround-awq": Dialect(
        authority=_AUTOROUND,
        usual={"base": "awq-int4"},
        config=configs.autoround,
        variants=("zero-points", "block-sizes"),
    ),
    "mlx-affine-int1": Dialect(
        authority="mlx.core.dequantize in mlx 0.32.5",
        usual={"base": "mlx-affine-int1"},
        variants=("block-sizes", "scale-types", "experts"),
    ),
    "mlx-nvfp4-global": Dialect(
        authority="mlx.core.dequantize in mlx 0.32.5, with the global scales that mlx-lm 0.32.2 stores",
        usual={"base": "mlx-nvfp4", "fused": 1},
        config=lambda recipe: configs.base_config(recipe) | {"global_scale": True},
        variants=("experts",),
        passes_for_older=True,
    ),
    "bnb-int8": Dialect(
        authority="int8_vectorwise_dequant in bitsandbytes 0.50.2",
        usual=_ROWS,
        config=lambda recipe: {"quant_method": "bitsandbytes", "load_in_8bit": True, "load_in_4bit": False},
        change=_largest_of_rows,
        names={"weight_scale": "SCB"},
        passes_for_older=True,
    ),
    "modelopt-experts": Dialect(
        authority="the exporter of NVIDIA's ModelOpt 0.49.0, which stores fused experts inputs first",
        usual={"base": "nvfp4-modelopt", **_STACK},
        others={"fp8": {"base": "fp8-tensor-modelopt", **_STACK}},
        change=_inputs_first,
        variants=("input-scale",),
        passes_for_older=True,
    ),
    "ct-experts": Dialect(
        authority="the packer of fused experts in llm-compressor 0.15.0, and vLLM 0.36.0",
        usual={"base": "nvfp4-ct", **_FUSED},
        others={
            "one-projection": {"base": "nvfp4-ct", **_STACK, "fused": 1},
            "int4": {"base": "ct-int4", **_FUSED},
            "mxfp4": {"base": "mxfp4-ct", **_STACK},
            "fp8": {"base": "fp8-channel-ct", **_STACK},
        },
        change=_shapes_of_halves,
        passes_for_older=True,
    ),
    "bnb-experts": Dialect(
        authority="the 4-bit parameters of bitsandbytes 0.50.2, whose blocks run over the flat stack",
        usual={"base": "bnb-nf4", **_STACK},
        others={"fp4": {"base": "bnb-fp4", **_STACK}},
        variants=("double-quant",),
        passes_for_older=True,
    ),
    "gguf-scaled": Dialect(
        authority="llama.cpp, which multiplies by the scale that stands beside a weight",
        usual={"base": "nvfp4-modelopt", "fused": 1, "row_step": 64},
        others={"experts": {"base": "nvfp4-modelopt", "fused": 1, "row_step": 64, **_STACK}},
        config=lambda recipe: {"quant_method": "gguf", "dtype": "NVFP4"},
        change=_gguf_blocks,
    ),
}


def recipe_for(scheme: str, form: str = "", **changes: Any) -> Recipe:
    """The scheme's usual settings, or those of another of its forms, but for these fields of `Recipe`."""
    if scheme not in SCHEMES:
        raise ValueError(f"{scheme!r} is not one scheme; choose from {', '.join(schemes_named([scheme]))}")
    dialect = DIALECTS.get(scheme)
    forms = {"": dialect.usual, **dialect.others} if dialect else {"": {"base": scheme}}
    if form not in forms:
        raise ValueError(f"{scheme} has no form {form!r}; it has {list(forms)}")
    for name in ("scale_type", "code_type", "scale_storage", "code_storage"):
        if changes.get(name) is not None:
            changes[name] = find_dtype(changes[name]).name
    return replace(usual_recipe(forms[form]["base"]), **{"scheme": scheme, **forms[form], **changes})


def in_blocks_of(recipe: Recipe, block: tuple[int, int]) -> Recipe:
    """A dialect may have another base for another granularity."""
    if block == recipe.block or recipe.scheme not in DIALECTS:
        return replace(recipe, block=block)
    forms = (recipe_for(recipe.scheme, form) for form in DIALECTS[recipe.scheme].others)
    return next((form for form in forms if form.block == block), replace(recipe, block=block))


def config_of(recipe: Recipe) -> dict[str, Any]:
    return (
        DIALECTS[recipe.scheme].config(recipe) if recipe.scheme in DIALECTS else configs.base_config(recipe)
    )


def in_dialect(recipe: Recipe, arrays: Arrays) -> Arrays:
    """The arrays of the recipe's base as its scheme stores them."""
    if not (dialect := DIALECTS.get(recipe.scheme)):
        return arrays
    return {dialect.names.get(name, name): array for name, array in dialect.change(recipe, arrays).items()}
