"""A Q8_1 block is taken for 40 bytes. In ggml it has 36: two f16 numbers and 32 codes.

Cases: gguf.type.q8-1

Prints:
    want 36 bytes, got 40
"""

import struct
import tempfile
from pathlib import Path

import gguf

folder = tempfile.TemporaryDirectory()
path = Path(folder.name, "a.gguf")
header = struct.pack("<4sIQQQ1sIQIQ", b"GGUF", 3, 1, 0, 1, b"a", 1, 32, gguf.GGMLQuantizationType.Q8_1, 0)
path.write_bytes(header.ljust(128, b"\0"))
print(f"want 36 bytes, got {gguf.GGUFReader(path).tensors[0].data.nbytes}")
