"""A tensor named `__metadata__` is saved without an error, and the file then cannot be loaded.

Cases: writer.st.name.reserved

Prints:
    want an error from save, got a file that load refuses
"""

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

data = save({"__metadata__": np.ones(2, np.float32)})
try:
    load(data)
except SafetensorError:
    print("want an error from save, got a file that load refuses")
