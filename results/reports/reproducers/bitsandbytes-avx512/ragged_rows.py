"""On a CPU with AVX-512, `dequantize_4bit` takes wrong scales if rows are not whole blocks.

This needs a row length that is a multiple of 16. The quantizer lets blocks run across the ends of rows, and
the decoder starts them anew in each row.

Cases: packed.bnb-*/ragged

Prints:
    nf4, element [1, 32]: want 10000.0, got 100.0
    fp4, element [1, 32]: want 10000.0, got 100.0
"""

import torch
from bitsandbytes.functional import dequantize_4bit, quantize_4bit

weight = torch.tensor([1.0, 100.0, 10000.0]).repeat_interleave(64).reshape(2, 96)
for kind in ("nf4", "fp4"):
    decoded = dequantize_4bit(*quantize_4bit(weight, blocksize=64, quant_type=kind))
    print(f"{kind}, element [1, 32]: want {weight[1, 32]}, got {decoded[1, 32]}")
