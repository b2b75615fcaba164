"""On a CPU, `Lion8bit` moves a row that never has a gradient by a whole learning rate in each step.

The encoder stores a zero moment as a small positive one, and Lion takes its sign. Under `AdamW8bit` the row
moves less than one learning rate in all, which the suite counts as advisory.

Cases: optimizer.unused/*8

Prints:
    an unused row after 100 steps, in learning rates: want 0, got 99
"""

import torch
from bitsandbytes.optim import Lion8bit

table = torch.nn.Parameter(torch.zeros(64, 128))
optimizer = Lion8bit([table], lr=0.01)
for _ in range(100):
    table.grad = torch.ones(64, 128)
    table.grad[1] = 0
    optimizer.step()
print(f"an unused row after 100 steps, in learning rates: want 0, got {table[1].abs().max() / 0.01:.0f}")
