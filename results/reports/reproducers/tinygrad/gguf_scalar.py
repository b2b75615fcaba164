"""A GGUF tensor with no extents, which ggml reads as one element, is refused.

Cases: gguf.dims.scalar

Prints:
    want 1.5, got TypeError
"""

import struct
import tempfile
from pathlib import Path

from tinygrad.llm.gguf import gguf_load

folder = tempfile.TemporaryDirectory()
path = Path(folder.name, "a.gguf")
header = struct.pack("<4sIQQQ1sIIQ", b"GGUF", 3, 1, 0, 1, b"a", 0, 0, 0)
path.write_bytes(header.ljust(64, b"\0") + struct.pack("<f28x", 1.5))
try:
    gguf_load(path)
except Exception as error:
    print(f"want 1.5, got {type(error).__name__}")
