"""A GGUF array of one item comes back as that item.

Cases: gguf.array.single gguf.property.valid

Prints:
    want [7], got 7
"""

import struct
import tempfile
from pathlib import Path

from diffusers.models.model_loading_utils import load_gguf_checkpoint

folder = tempfile.TemporaryDirectory()
path = Path(folder.name, "a.gguf")
path.write_bytes(struct.pack("<4sIQQQ1sIIQI", b"GGUF", 3, 0, 1, 1, b"k", 9, 4, 1, 7))
print(f"want [7], got {load_gguf_checkpoint(path).metadata['k']}")
