"""`Tensor` takes the bytes of a big-endian NumPy array as they lie, so `safe_save` stores other values.

Cases: writer.st.view.big-endian

Prints:
    want [1, 2], got [256, 512]
"""

import tempfile
from pathlib import Path

import numpy as np
from tinygrad import Tensor
from tinygrad.nn.state import safe_load, safe_save

folder = tempfile.TemporaryDirectory()
path = Path(folder.name, "a.safetensors")
safe_save({"a": Tensor(np.array([1, 2], ">i2"))}, str(path))
print(f"want [1, 2], got {safe_load(path)['a'].tolist()}")
