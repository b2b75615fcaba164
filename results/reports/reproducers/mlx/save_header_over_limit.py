"""A header of over 100,000,000 bytes is saved without an error, and the file then cannot be loaded.

Cases: writer.st.meta.over-limit

Prints:
    want an error from saving, got a file that load refuses
"""

import tempfile
from pathlib import Path

import mlx.core as mx

folder = tempfile.TemporaryDirectory()
path = Path(folder.name, "a.safetensors")
mx.save_safetensors(str(path), {}, {"note": "n" * 100_000_000})
try:
    mx.load(str(path))
except RuntimeError:
    print("want an error from saving, got a file that load refuses")
