"""A GGUF alignment that is not a u32 is ignored, so under a u64 one tensors are read from the wrong place.

Cases: gguf.align.u64 gguf.align.string gguf.align.array

Prints:
    u64: want [1.0, 2.0] or an error, got [0.0, 0.0]
    a string: want an error, got keys ['general.alignment']
    an array: want an error, got keys ['general.alignment']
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
print(f"u64: want [1.0, 2.0] or an error, got {mx.load(str(path))['a'].tolist()}")

values = {"a string": struct.pack("<IQ2s", 8, 2, b"32"), "an array": struct.pack("<IIQII", 9, 4, 2, 32, 32)}
for label, value in values.items():
    path = path.with_stem(label)
    path.write_bytes(
        struct.pack("<4sIQQQ17s", b"GGUF", 3, 0, 1, 17, b"general.alignment") + value + bytes(64)
    )
    print(f"{label}: want an error, got keys {list(mx.load(str(path), return_metadata=True)[1])}")
