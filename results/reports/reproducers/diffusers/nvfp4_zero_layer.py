"""`quantize_nvfp4` makes a layer of zeros NaN, since it divides by a global scale of 0.

It is a helper beside the NVFP4 layer. No loader of the library calls it.

Cases: export.nvfp4-modelopt/all-zero

Prints:
    a layer of zeros: want 0.0, got nan
"""

import torch
from diffusers.quantizers.bfl.utils import dequantize_nvfp4, quantize_nvfp4

print(f"a layer of zeros: want 0.0, got {dequantize_nvfp4(*quantize_nvfp4(torch.zeros(2, 32)))[0, 0].item()}")
