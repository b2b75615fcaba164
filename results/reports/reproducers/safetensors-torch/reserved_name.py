"""A tensor named `__metadata__` is saved without an error, and the file then cannot be loaded.

Same as: safetensors/reserved_name.py

Cases: writer.st.name.reserved

Prints:
    want an error from save, got a file that load refuses
"""

import torch
from safetensors import SafetensorError
from safetensors.torch import load, save

data = save({"__metadata__": torch.ones(2)})
try:
    load(data)
except SafetensorError:
    print("want an error from save, got a file that load refuses")
