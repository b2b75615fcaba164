"""In MXFP4 and MXFP8, the exponent of a very small group wraps around, and its weights are no longer finite.

Cases: export.mlx-mxfp4/subnormal export.mlx-mxfp8/subnormal

Prints:
    mxfp4: want a weight below 1, got nan
    mxfp8: want a weight below 1, got inf
"""

import mlx.core as mx

for mode, weight in (("mxfp4", 1.2e-38), ("mxfp8", 1e-37)):
    codes, scales = mx.quantize(mx.full((1, 32), weight), mode=mode)
    got = mx.dequantize(codes, scales, mode=mode, dtype=mx.float32)[0, 0].item()
    print(f"{mode}: want a weight below 1, got {got:.3g}")
