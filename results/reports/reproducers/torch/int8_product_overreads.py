"""`_weight_int8pack_mm` reads past each row if x is BF16 and K is no multiple of 8. F32 and F16 are right.

All factors are 1, and so are the four values behind each array. The processor must have AVX2.

Cases: matmul.ct-unpacked-int8/inputs

Prints:
    K = 36: want 36.0, got 40.0
"""

import torch

memory = (torch.arange(64) < 40)[None]


def product(dtype):
    x, weight = memory.to(dtype)[:, :36], memory.to(torch.int8)[:, :36]
    return torch._weight_int8pack_mm(x, weight, torch.ones(1, dtype=dtype)).item()


print(f"K = 36: want {product(torch.float32)}, got {product(torch.bfloat16)}")
