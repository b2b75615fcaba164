"""The version of a GGUF file is not checked.

Cases: gguf.version.0 gguf.version.4 gguf.version.high-bits gguf.endian.mixed

Prints:
    version 0x0: want an error, got tensors ['a']
    version 0x4: want an error, got tensors ['a']
    version 0x10003: want an error, got tensors ['a']
    version 0x3000000: want an error, got tensors ['a']
"""

import struct
import tempfile
from pathlib import Path

import mlx.core as mx

folder = tempfile.TemporaryDirectory()
path = Path(folder.name, "a.gguf")
for version in (0, 4, 0x10003, 0x3000000):
    header = struct.pack("<4sIQQQ1sIQIQ", b"GGUF", version, 1, 0, 1, b"a", 1, 8, 0, 0)
    path.write_bytes(header.ljust(96, b"\0"))
    print(f"version {version:#x}: want an error, got tensors {list(mx.load(str(path)))}")
