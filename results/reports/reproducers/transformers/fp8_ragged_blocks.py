"""`Fp8Dequantize` takes wrong scales where the last block is partial.

It divides the weight's shape by the scales' shape, and does not use the config's block size. The operation
is called directly here, not through a model's load.

Cases: packed.fp8-block*/ragged

Prints:
    rows with the first scale: want 128, got 96
"""

import torch
from transformers.integrations.finegrained_fp8 import Fp8Dequantize

# Blocks of 128 x 128: rows 0 to 127 have the first scale, and rows 128 to 191 the second.
layer = {
    "weight": torch.ones(192, 128).to(torch.float8_e4m3fn),
    "weight_scale_inv": torch.tensor([[1.0], [2.0]]),
}
weight = Fp8Dequantize(None).convert(layer)["weight"]
print(f"rows with the first scale: want 128, got {int((weight[:, 0] == 1).sum())}")
