"""On a CPU with AVX-512, `dequantize_4bit` takes wrong scales if rows are not whole blocks.

This needs a row length that is a multiple of 16. The quantizer lets blocks run across the ends of rows, and
the decoder starts them anew in each row. `matmul_4bit` multiplies by the same wrong weights.

Cases: packed.bnb-*/ragged matmul.bnb-nf4/inputs matmul.bnb-fp4/inputs

Prints:
    nf4, element [1, 32]: want 10000.0, got 100.0
    nf4, its product with 1: want 10000.0, got 100.0
    fp4, element [1, 32]: want 10000.0, got 100.0
    fp4, its product with 1: want 10000.0, got 100.0
"""

import torch
from bitsandbytes import matmul_4bit
from bitsandbytes.functional import dequantize_4bit, quantize_4bit

weight = torch.tensor([1.0, 100.0, 10000.0]).repeat_interleave(64).reshape(2, 96)
for kind in ("nf4", "fp4"):
    codes, state = quantize_4bit(weight, blocksize=64, quant_type=kind)
    decoded, product = dequantize_4bit(codes, state), matmul_4bit(torch.eye(96), codes, state)
    print(f"{kind}, element [1, 32]: want {weight[1, 32]}, got {decoded[1, 32]}")
    print(f"{kind}, its product with 1: want {weight[1, 32]}, got {product[32, 1]}")
