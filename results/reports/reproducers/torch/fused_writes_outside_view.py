"""On a CPU, `fused=True` updates a view with gaps as if it were dense, and so writes outside it.

Cases: optimizer.view.gaps/*-fused

Prints:
    AdamW, elements changed beside the view: want 0, got 8
    SGD, elements changed beside the view: want 0, got 8
    Adagrad, elements changed beside the view: want 0, got 8
"""

import torch

for kind in (torch.optim.AdamW, torch.optim.SGD, torch.optim.Adagrad):
    base = torch.zeros(4, 8)
    parameter = torch.nn.Parameter(base[:, :4])
    parameter.grad = torch.ones(4, 4)
    kind([parameter], lr=0.01, fused=True).step()
    print(f"{kind.__name__}, elements changed beside the view: want 0, got {base[:, 4:].count_nonzero()}")
