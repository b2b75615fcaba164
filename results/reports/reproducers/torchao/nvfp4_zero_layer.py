"""In NVFP4, a layer of zeros becomes NaN, since its global scale is 0.

Cases: export.nvfp4-modelopt/all-zero

Prints:
    a layer of zeros: want 0.0, got nan
"""

import torch
from torchao.prototype.mx_formats.nvfp4_tensor import NVFP4Tensor, per_tensor_amax_to_scale

weight = torch.zeros(2, 32)
layer = NVFP4Tensor.to_nvfp4(weight, per_tensor_scale=per_tensor_amax_to_scale(weight.abs().max()))
print(f"a layer of zeros: want 0.0, got {layer.dequantize()[0, 0].item()}")
