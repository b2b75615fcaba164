"""Packed weights: the tensors of one byte a weight, and the MX and NVFP4 tensors of `torchao.prototype`."""

from typing import Any

import torch
from torchao.prototype.mx_formats.mx_tensor import to_dtype
from torchao.prototype.mx_formats.nvfp4_tensor import NVFP4Tensor
from torchao.quantization import Float8Tensor, Int8Tensor

from tensorproof import Declares, Unsupported

DECLARES = Declares(arrays="torch", schemes=["mxfp4", "mxfp8", "nvfp4-modelopt", "torchao"])


def dequantize_packed(tensors: dict[str, Any], config: dict[str, Any]) -> Any:
    if "_weight_qdata" in tensors:
        return _one_byte(
            tensors["_weight_qdata"], tensors["_weight_scale"], tensors.get("_weight_zero_point")
        )
    if "weight_scale_2" in tensors:
        layer = tensors["weight"], tensors["weight_scale"], 16, torch.float32, tensors["weight_scale_2"]
        return NVFP4Tensor(*layer).dequantize()
    (scales,) = (tensors.pop(name) for name in list(tensors) if "scale" in name)
    (codes,) = tensors.values()
    element = torch.float4_e2m1fn_x2 if codes.dtype == torch.uint8 else codes.dtype
    rows = codes.reshape(*scales.shape[:-1], -1)
    if codes.dtype != torch.uint8 and rows.shape[-1] % 32:
        raise Unsupported("its MX tensors have only whole groups")
    return to_dtype(rows, scales.view(torch.float8_e8m0fnu), element, 32, torch.float32)


def block_of(codes: Any, scales: Any) -> list[int]:
    return [side // count for side, count in zip(codes.shape, scales.shape, strict=True)]


def _one_byte(codes: Any, scales: Any, zeros: Any) -> Any:
    block = block_of(codes, scales)
    if codes.dtype == torch.int8:
        return Int8Tensor(codes, scales, block, scales.dtype, zero_point=zeros).dequantize()
    return Float8Tensor(codes, scales, block, dtype=torch.float32).dequantize()
