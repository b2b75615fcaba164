"""On a CPU, the fused optimizers ignore strides: they move the wrong elements, even outside a view.

AdamW, Adam, SGD and Adagrad with `fused=True` pair a parameter's elements with its gradient's by their
order in memory, and take a tensor with gaps as if it were dense.

Cases: optimizer.strides.*/*-fused optimizer.view.gaps/*-fused

Prints:
    AdamW, the element that moves: want [[0, 1]], got [[1, 0]]
    SGD, the element that moves: want [[0, 1]], got [[1, 0]]
    Adagrad, the element that moves: want [[0, 1]], got [[1, 0]]
    AdamW, elements changed beside the view: want 0, got 8
    SGD, elements changed beside the view: want 0, got 8
    Adagrad, elements changed beside the view: want 0, got 8
"""

import torch


def moved(kind, fused):
    parameter = torch.nn.Parameter(torch.zeros(2, 2))
    parameter.grad = torch.tensor([[0.0, 0.0], [1.0, 0.0]]).T
    kind([parameter], lr=0.01, fused=fused).step()
    return parameter.nonzero().tolist()


for kind in (torch.optim.AdamW, torch.optim.SGD, torch.optim.Adagrad):
    print(f"{kind.__name__}, the element that moves: want {moved(kind, False)}, got {moved(kind, True)}")

for kind in (torch.optim.AdamW, torch.optim.SGD, torch.optim.Adagrad):
    base = torch.zeros(4, 8)
    parameter = torch.nn.Parameter(base[:, :4])
    parameter.grad = torch.ones(4, 4)
    kind([parameter], lr=0.01, fused=True).step()
    print(f"{kind.__name__}, elements changed beside the view: want 0, got {base[:, 4:].count_nonzero()}")
