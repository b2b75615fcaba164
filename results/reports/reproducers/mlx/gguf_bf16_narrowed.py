"""BF16 from a GGUF file becomes float16, which loses large and small values.

By design: the documentation of `load` warns of a cast to float16 for unsupported quantization formats.

Cases: gguf.type.bf16*

Prints:
    want [131072.0, 9.313225746154785e-10], got [inf, 0.0]
"""

import struct
import tempfile
from pathlib import Path

import mlx.core as mx

folder = tempfile.TemporaryDirectory()
path = Path(folder.name, "a.gguf")
header = struct.pack("<4sIQQQ1sIQIQ", b"GGUF", 3, 1, 0, 1, b"a", 1, 2, 30, 0)
path.write_bytes(header.ljust(64, b"\0") + struct.pack("<2H28x", 0x4800, 0x3080))
print(f"want {[2.0**17, 2.0**-30]}, got {mx.load(str(path))['a'].tolist()}")
