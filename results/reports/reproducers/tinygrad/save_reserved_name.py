"""A tensor named `__metadata__` is saved without an error, and is missing when the file is loaded.

Cases: writer.st.name.reserved

Prints:
    want an error from saving, got a file with the tensors []
"""

import tempfile
from pathlib import Path

from tinygrad import Tensor
from tinygrad.nn.state import safe_load, safe_save

folder = tempfile.TemporaryDirectory()
path = Path(folder.name, "a.safetensors")
safe_save({"__metadata__": Tensor([1.0, 2.0])}, str(path))
print(f"want an error from saving, got a file with the tensors {list(safe_load(path))}")
