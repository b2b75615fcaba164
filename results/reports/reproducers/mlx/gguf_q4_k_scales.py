"""In Q4_K from a GGUF file, each odd group of 32 elements is decoded with the scale of the group before it.

Cases: decode.q4-k* gguf.type.q4-k

Prints:
    want [1, 2, 3, 4, 5, 6, 7, 8], got [1, 1, 3, 3, 5, 5, 7, 7]
"""

import struct
import tempfile
from pathlib import Path

import mlx.core as mx

folder = tempfile.TemporaryDirectory()
path = Path(folder.name, "a.gguf")
# The block's scale and every code are 1, the minimums are 0, and the eight groups have scales 1 to 8.
block = struct.pack("<ee12B", 1, 0, 1, 2, 3, 4, 0, 0, 0, 0, 5, 6, 7, 8) + b"\x11" * 128
header = struct.pack("<4sIQQQ1sIQIQ", b"GGUF", 3, 1, 0, 1, b"a", 1, 256, 12, 0)
path.write_bytes(header.ljust(64, b"\0") + block + bytes(16))
print(f"want {list(range(1, 9))}, got {mx.load(str(path))['a'][::32].astype(mx.int32).tolist()}")
