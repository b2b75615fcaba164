"""On the CPU, the 8-bit encoder stores zero as a small positive value, and NaN as a finite one.

The suite counts both as advisory.

Cases: codec.quality.zero/* codec.quality.nan/*

Prints:
    beside 1: want 0.0, got 2.12e-05
    beside 1: want nan, got -0.993
"""

import torch
from bitsandbytes.functional import dequantize_blockwise, quantize_blockwise

for value in (0.0, torch.nan):
    decoded = dequantize_blockwise(*quantize_blockwise(torch.tensor([value, 1.0]), blocksize=256))
    print(f"beside 1: want {value}, got {decoded[0]:.3g}")
