"""A tensor offset of 2^64 - 64 wraps around, and the file's header is returned as the tensor.

Same as: gguf/wrapping_offset.py

Cases: gguf.offset.wrap

Prints:
    want an error, got b'GGUF'
"""

import struct
import tempfile
from pathlib import Path

from diffusers.models.model_loading_utils import load_gguf_checkpoint

folder = tempfile.TemporaryDirectory()
path = Path(folder.name, "a.gguf")
header = struct.pack("<4sIQQQ1sIQIQ", b"GGUF", 3, 1, 0, 1, b"a", 1, 1, 0, 2**64 - 64)
path.write_bytes(header.ljust(96, b"\0"))
print(f"want an error, got {load_gguf_checkpoint(path)['a'].numpy().tobytes()}")
