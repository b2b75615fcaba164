"""On a CPU, fused SGD leaves BF16 and F16 parameters as they are, but for a tail shorter than one vector.

Cases: optimizer.bf16/sgd-fused

Prints:
    torch.bfloat16, elements that move: want 64, got 0
    torch.float16, elements that move: want 64, got 0
"""

import torch

for dtype in (torch.bfloat16, torch.float16):
    parameter = torch.nn.Parameter(torch.zeros(64, dtype=dtype))
    parameter.grad = torch.ones_like(parameter)
    torch.optim.SGD([parameter], lr=0.5, fused=True).step()
    print(f"{dtype}, elements that move: want 64, got {parameter.count_nonzero()}")
