"""In 8-bit and FP8 Adam, a small second moment becomes zero while the first does not, so a step is huge.

The input is synthetic: a tiny gradient beside a large one, then none. The suite counts this as advisory.

Cases: codec.quality.spike/8bit codec.quality.spike/fp8

Prints:
    Adam8bit: want a step of 0.67, got 12730
    AdamFp8: want a step of 0.67, got 14869
"""

import torch
from torchao.optim import Adam8bit, AdamFp8


def second_step(optimizer_class):
    weight = torch.zeros(4096, requires_grad=True)
    optimizer = optimizer_class([weight], lr=1.0)
    for gradients in ([1, 3e-4], [0, 0]):
        before, weight.grad = weight[1].item(), torch.tensor(gradients + [0.0] * 4094)
        with torch.compiler.set_stance("force_eager"):
            optimizer.step()
    return before - weight[1].item()


for kind in (Adam8bit, AdamFp8):
    print(f"{kind.__name__}: want a step of {second_step(torch.optim.Adam):.2f}, got {second_step(kind):.0f}")
