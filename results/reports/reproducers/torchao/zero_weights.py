"""Weights whose scale is 0 become NaN: a row of zeros in FP8, and a layer of zeros in NVFP4.

For FP8, setting `hp_value_lb` avoids it; the default is None.

Cases: export.torchao-fp8/*zero* export.torchao-fp8/subnormal export.nvfp4-modelopt/all-zero

Prints:
    FP8, a row of zeros: want 0.0, got nan
    NVFP4, a layer of zeros: want 0.0, got nan
"""

import torch
from torchao.prototype.mx_formats.nvfp4_tensor import NVFP4Tensor, per_tensor_amax_to_scale
from torchao.quantization import Float8Tensor, PerRow

weight = torch.tensor([[0.0], [1.0]]).repeat(1, 32)
got = Float8Tensor.from_hp(weight, granularity=PerRow()).dequantize()[0, 0].item()
print(f"FP8, a row of zeros: want 0.0, got {got}")

weight = torch.zeros(2, 32)
layer = NVFP4Tensor.to_nvfp4(weight, per_tensor_scale=per_tensor_amax_to_scale(weight.abs().max()))
print(f"NVFP4, a layer of zeros: want 0.0, got {layer.dequantize()[0, 0].item()}")
