"""A tensor named `__metadata__` is saved without an error, and the file then cannot be loaded.

Cases: writer.st.name.reserved

Prints:
    want an error from saving, got a file that load refuses
"""

import tempfile
from pathlib import Path

import mlx.core as mx

folder = tempfile.TemporaryDirectory()
path = Path(folder.name, "a.safetensors")
mx.save_safetensors(str(path), {"__metadata__": mx.ones(2)})
try:
    mx.load(str(path))
except RuntimeError:
    print("want an error from saving, got a file that load refuses")
