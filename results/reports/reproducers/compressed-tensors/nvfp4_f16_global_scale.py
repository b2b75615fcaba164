"""If F16 weights are all below 0.041, NVFP4's global scale overflows and becomes 1, which loses small ones.

Cases: export.nvfp4-ct/magnitudes export.nvfp4-ct/ragged

Prints:
    the global scale: want 688128.0, got 1.0
    a weight: want 0.00390625, got 0.0
"""

import torch
from compressed_tensors.quantization import fake_quantize, preset_name_to_scheme
from compressed_tensors.quantization.utils import calculate_qparams, generate_gparam

settings = preset_name_to_scheme("NVFP4A16", ["Linear"]).weights


def round_trip(dtype):
    weight = torch.full((1, 16), 2.0**-8, dtype=dtype)
    low, high = weight.aminmax(dim=1, keepdim=True)
    wide = generate_gparam(low, high)
    scale, zero_point = calculate_qparams(low, high, settings, global_scale=wide)
    return wide.item(), fake_quantize(weight, scale, zero_point, settings, global_scale=wide)[0, 0].item()


want, got = round_trip(torch.float32), round_trip(torch.float16)
print(f"the global scale: want {want[0]}, got {got[0]}")
print(f"a weight: want {want[1]}, got {got[1]}")
