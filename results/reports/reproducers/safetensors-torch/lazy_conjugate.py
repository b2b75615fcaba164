"""A tensor that torch has conjugated or negated by a flag is saved with its former values.

Cases: writer.st.view.conjugated*

Prints:
    want (1-2j), got (1+2j)
    want -2.0, got 2.0
"""

import torch
from safetensors.torch import load, save

conjugate = torch.tensor([1 + 2j]).conj()
for tensor in (conjugate, conjugate.imag):
    print(f"want {tensor.item()}, got {load(save({'a': tensor}))['a'].item()}")
