"""An alignment that is stored as u64 is ignored, so tensors are read from the wrong place.

Cases: gguf.align.u64

Prints:
    want [1.0, 2.0] or an error, got [0.0, 0.0]
"""

import struct
import tempfile
from pathlib import Path

import mlx.core as mx

folder = tempfile.TemporaryDirectory()
path = Path(folder.name, "a.gguf")
header = struct.pack("<4sIQQQ17sIQ", b"GGUF", 3, 1, 1, 17, b"general.alignment", 10, 64)
header += struct.pack("<Q1sIQIQ", 1, b"a", 1, 2, 0, 0)
path.write_bytes(header.ljust(128, b"\0") + struct.pack("<2f56x", 1, 2))
print(f"want [1.0, 2.0] or an error, got {mx.load(str(path))['a'].tolist()}")
