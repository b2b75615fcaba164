"""A layer of zeros has a global scale of 0, under which NVFP4 gives NaN.

Cases: export.mlx-nvfp4-global/all-zero

Prints:
    a layer of zeros: want 0.0, got nan
"""

import mlx.core as mx

weight = mx.zeros((1, 32))
settings = {"mode": "nvfp4", "global_scale": mx.abs(weight).max()}
got = mx.dequantize(*mx.quantize(weight, **settings), **settings)[0, 0].item()
print(f"a layer of zeros: want 0.0, got {got}")
