"""Making packed weights: tensors of one byte a weight, and MX and NVFP4 by their default rules."""

from typing import Any

import torch
from torchao.prototype.mx_formats.mx_tensor import to_mx
from torchao.prototype.mx_formats.nvfp4_tensor import NVFP4Tensor, per_tensor_amax_to_scale
from torchao.quantization import Float8Tensor, Int8Tensor, IntxUnpackedToInt8Tensor, PerRow, PerTensor
from torchao.quantization.quant_primitives import MappingType

from tensorproof import Declares

DECLARES = Declares(
    arrays="torch", schemes=["mxfp4-ct", "mxfp8-ct", "nvfp4-modelopt", "torchao"], inputs=("F32", "BF16")
)


def quantize_packed(weight: Any, config: dict[str, Any]) -> Any:
    if config["quant_method"] == "torchao":
        layer = _one_byte(weight, config["quant_type"]["default"])
        names = (name for name in ("qdata", "scale", "zero_point") if getattr(layer, name, None) is not None)
        return {f"_weight_{name}": getattr(layer, name) for name in names}
    if config["quant_method"] == "modelopt":
        wide = per_tensor_amax_to_scale(weight.abs().max())
        layer = NVFP4Tensor.to_nvfp4(weight, per_tensor_scale=wide)
        return {"weight": layer.qdata, "weight_scale": layer.scale, "weight_scale_2": wide}
    is_four_bits = config["format"].startswith("mxfp4")
    scales, codes = to_mx(weight, torch.float4_e2m1fn_x2 if is_four_bits else torch.float8_e4m3fn, 32)
    return {"weight_packed" if is_four_bits else "weight": codes, "weight_scale": scales}


def _one_byte(weight: Any, chosen: dict[str, Any]) -> Any:
    setting = chosen["_data"]["granularity"]
    if setting["_type"] == "PerGroup":
        block = (1, setting["_data"]["group_size"])
        return IntxUnpackedToInt8Tensor.from_hp(
            weight, block, torch.int8, mapping_type=MappingType.ASYMMETRIC
        )
    kind = Float8Tensor if chosen["_type"].startswith("Float8") else Int8Tensor
    return kind.from_hp(weight, granularity=PerRow() if setting["_type"] == "PerRow" else PerTensor())
