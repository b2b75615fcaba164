"""On a CPU with AVX-512, the 8-bit product of a layer with one input feature is memory that was never set.

It comes from `torch._int_mm`, which is right on a row of the same values that was not made by transposing.

Cases: matmul.bnb-int8/inputs

Prints:
    right outputs: want all, got not all
"""

import torch
from bitsandbytes.functional import int8_linear_matmul

x, weight = torch.full((1, 1), 3, dtype=torch.int8), torch.full((16, 1), 5, dtype=torch.int8)
is_right = (int8_linear_matmul(x, weight) == 15).all()
print(f"right outputs: want all, got {'all' if is_right else 'not all'}")
