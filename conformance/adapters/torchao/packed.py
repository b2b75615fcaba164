"""Packed weights: the MX and NVFP4 tensors of `torchao.prototype`."""

from typing import Any

import torch
from torchao.prototype.mx_formats.mx_tensor import to_dtype
from torchao.prototype.mx_formats.nvfp4_tensor import NVFP4Tensor

from tensorproof import Declares

DECLARES = Declares(arrays="torch", schemes=["mxfp4", "mxfp8", "nvfp4-modelopt"])


def dequantize_packed(tensors: dict[str, Any], config: dict[str, Any]) -> Any:
    if "weight_scale_2" in tensors:
        layer = tensors["weight"], tensors["weight_scale"], 16, torch.float32, tensors["weight_scale_2"]
        return NVFP4Tensor(*layer).dequantize()
    (scales,) = (tensors.pop(name) for name in list(tensors) if "scale" in name)
    (codes,) = tensors.values()
    element = torch.float4_e2m1fn_x2 if codes.dtype == torch.uint8 else codes.dtype
    rows = codes.reshape(*scales.shape[:-1], -1)
    return to_dtype(rows, scales.view(torch.float8_e8m0fnu), element, 32, torch.float32)
