"""On a CPU, `fused=True` pairs a parameter's elements with its gradient's by their order in memory.

It gives no error. A gradient with gaps is read as if it had none.

Cases: optimizer.strides.*/*-fused

Prints:
    AdamW, the element that moves: want [[0, 1]], got [[1, 0]]
    SGD, the element that moves: want [[0, 1]], got [[1, 0]]
    Adagrad, the element that moves: want [[0, 1]], got [[1, 0]]
"""

import torch


def moved(kind, fused):
    parameter = torch.nn.Parameter(torch.zeros(2, 2))
    parameter.grad = torch.tensor([[0.0, 0.0], [1.0, 0.0]]).T
    kind([parameter], lr=0.01, fused=fused).step()
    return parameter.nonzero().tolist()


for kind in (torch.optim.AdamW, torch.optim.SGD, torch.optim.Adagrad):
    print(f"{kind.__name__}, the element that moves: want {moved(kind, False)}, got {moved(kind, True)}")
