"""With momentum, fused SGD raises when a parameter gets its first gradient later than another of its group.

Cases: optimizer.no-gradient.pause/sgd-fused

Prints:
    the second step: want no error, got TypeError
"""

import torch

early, late = torch.nn.Parameter(torch.zeros(4)), torch.nn.Parameter(torch.zeros(4))
optimizer = torch.optim.SGD([early, late], lr=0.01, momentum=0.9, fused=True)
early.grad = torch.ones(4)
optimizer.step()
late.grad = torch.ones(4)
try:
    optimizer.step()
except TypeError as error:
    print(f"the second step: want no error, got {type(error).__name__}")
