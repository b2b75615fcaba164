"""With F16 activations, the weight-only int8 `linear` overflows although its result is small.

It multiplies by the unscaled codes, rounds that sum to F16, and only then applies the scales.

Cases: matmul.torchao-int8 matmul.torchao-int8/*

Prints:
    1,024 weights of 1/64: want 16.0, got inf
"""

import torch
from torchao.quantization import Int8WeightOnlyConfig, quantize_

layer = torch.nn.Linear(1024, 1, bias=False, dtype=torch.float16)
torch.nn.init.constant_(layer.weight, 1 / 64)
x = torch.ones(1, 1024, dtype=torch.float16)
want = layer(x).item()
quantize_(layer, Int8WeightOnlyConfig())
print(f"1,024 weights of 1/64: want {want}, got {layer(x).item()}")
