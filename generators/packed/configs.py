"""The `quantization_config` that each scheme's own tools write."""

from typing import Any

from tensorproof.generators.packed.recipes import Recipe
from tensorproof.reference.dtypes.table import DTYPES

_MODELOPT = {
    "fp8-tensor-modelopt": "FP8",
    "fp8-channel-modelopt": "FP8_PER_CHANNEL_PER_TOKEN",
    "fp8-block-modelopt": "FP8_PB_WO",
    "nvfp4-modelopt": "NVFP4",
    "mxfp8-modelopt": "MXFP8",
}
_CT_FORMATS = {
    "fp8": "float-quantized",
    "nvfp4": "nvfp4-pack-quantized",
    "mxfp4": "mxfp4-pack-quantized",
    "mxfp8": "mxfp8-quantized",
    "ct-unpacked": "int-quantized",
    "ct-int": "pack-quantized",
}


def base_config(recipe: Recipe) -> dict[str, Any]:
    words, group = recipe.base.split("-"), recipe.block[1] or -1
    if "ct" in words:
        return _compressed_tensors(recipe)
    if "modelopt" in words:
        return {"quant_method": "modelopt", "quant_algo": _MODELOPT[recipe.base]}
    if recipe.is_a("mlx"):
        return {"group_size": group, "bits": recipe.bits, "mode": words[1]}
    if recipe.is_a("gptq"):
        return {
            "quant_method": "gptq",
            "bits": recipe.bits,
            "group_size": group,
            "sym": not recipe.asymmetric,
            "desc_act": recipe.act_order,
            "checkpoint_format": "gptq_v2" if "v2" in words else "gptq",
        }
    if recipe.is_a("awq"):
        return {"quant_method": "awq", "version": "gemm", "bits": 4, "group_size": group, "zero_point": True}
    if recipe.is_a("bnb"):
        return {
            "quant_method": "bitsandbytes",
            "load_in_4bit": True,
            "bnb_4bit_quant_type": words[1],
            "bnb_4bit_use_double_quant": recipe.double_quant,
            "bnb_4bit_quant_storage": DTYPES[recipe.code_storage or "U8"].array,
        }
    if recipe.is_a("mxfp4"):
        return {"quant_method": "mxfp4"}
    config: dict[str, Any] = {"quant_method": words[0], "fmt": "e4m3", "activation_scheme": "dynamic"}
    config |= {"weight_block_size": list(recipe.block)} if all(recipe.block) else {}
    return config | ({"scale_fmt": "ue8m0"} if recipe.scale_type == "F8_E8M0" else {})


def _compressed_tensors(recipe: Recipe) -> dict[str, Any]:
    height, width = recipe.block
    weights: dict[str, Any] = {
        "type": "float" if recipe.code_type else "int",
        "num_bits": recipe.bits,
        "symmetric": not recipe.asymmetric,
    }
    if recipe.is_a("fp8-block"):
        weights |= {"strategy": "block", "block_structure": [height, width]}
    elif width:
        weights |= {"strategy": "tensor_group" if recipe.is_a("nvfp4") else "group", "group_size": width}
    else:
        weights["strategy"] = "channel" if height else "tensor"
    if recipe.is_a("mx"):
        weights["scale_dtype"] = "torch.uint8"
    if recipe.act_order:
        weights["actorder"] = "group"
    return {
        "quant_method": "compressed-tensors",
        "format": next(label for start, label in _CT_FORMATS.items() if recipe.is_a(start)),
        "quantization_status": "compressed",
        "ignore": ["lm_head"],
        "config_groups": {"group_0": {"targets": ["Linear"], "weights": weights}},
    }


def _granularity(recipe: Recipe) -> str:
    height, width = recipe.block
    if width:
        return "group" if height == 1 else "block"
    return "channel" if height else "tensor"


def gptqmodel_fp8(recipe: Recipe) -> dict[str, Any]:
    config = {
        **dict.fromkeys(("quant_method", "method"), "fp8"),
        "bits": 8,
        "format": DTYPES[str(recipe.code_type)].array,
        "weight_scale_semantics": "inverse",
        "weight_scale_method": _granularity(recipe).replace("channel", "row"),
    }
    return config | ({"weight_block_size": list(recipe.block)} if all(recipe.block) else {})


def mistral(recipe: Recipe) -> dict[str, Any]:
    blocks = {"qscheme_weight": "BLOCK", "block_size_out": recipe.block[0], "block_size_in": recipe.block[1]}
    return {"qformat_weight": "fp8_e4m3", **(blocks if all(recipe.block) else {})}


def torchao(recipe: Recipe) -> dict[str, Any]:
    kind = "Float8" if recipe.code_type else "Intx" if recipe.asymmetric else "Int8"
    granularity = {
        "tensor": {"_type": "PerTensor", "_data": {}},
        "channel": {"_type": "PerRow", "_data": {"dim": -1}},
    }.get(_granularity(recipe), {"_type": "PerGroup", "_data": {"group_size": recipe.block[1]}})
    chosen = {"_type": f"{kind}WeightOnlyConfig", "_version": 2, "_data": {"granularity": granularity}}
    return {"quant_method": "torchao", "quant_type": {"default": chosen}}


def quark(recipe: Recipe) -> dict[str, Any]:
    granularity = _granularity(recipe)
    integers = "uint4" if recipe.bits == 4 else "int8"
    weight = {
        "dtype": {"F8_E4M3": "fp8_e4m3", "F4": "fp4"}.get(str(recipe.code_type), integers),
        "qscheme": f"per_{granularity}",
        "ch_axis": {"channel": 0, "group": -1}.get(granularity),
        "group_size": recipe.block[1] if granularity == "group" else None,
        "block_size": list(recipe.block) if granularity == "block" else None,
        "scale_format": "e8m0" if recipe.scale_type == "F8_E8M0" else None,
        "symmetric": not recipe.asymmetric,
        "is_dynamic": False,
    }
    return {
        "quant_method": "quark",
        "global_quant_config": {
            "weight": weight,
            "bias": None,
            "input_tensors": None,
            "output_tensors": None,
        },
        "layer_quant_config": {},
        "exclude": ["lm_head"],
        "export": {"pack_method": "reorder", "weight_format": "real_quantized"},
    }


def autoround(recipe: Recipe) -> dict[str, Any]:
    packing = ":auto_awq" if recipe.is_a("awq") else ":auto_gptq" if recipe.is_a("gptq-v1") else ""
    return {
        "quant_method": "auto-round",
        "packing_format": f"auto_round{packing}",
        "data_type": "int",
        "bits": recipe.bits,
        "group_size": recipe.block[1] or -1,
        "sym": not recipe.asymmetric,
    }
