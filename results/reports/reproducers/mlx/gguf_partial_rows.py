"""A GGUF tensor whose rows are not whole blocks is accepted.

Cases: gguf.block.spans-rows/q4-k

Prints:
    Q4_K rows of 128: want an error, got keys [] and tensors ['a']
"""

import struct
import tempfile
from pathlib import Path

import mlx.core as mx

folder = tempfile.TemporaryDirectory()
path = Path(folder.name, "a.gguf")
# The counts of tensors and of keys, and what follows them.
FILES = {
    "Q4_K rows of 128": (1, 0, struct.pack("<Q1sIQQIQ", 1, b"a", 2, 128, 2, 12, 0)),
}
for label, (tensors, keys, rest) in FILES.items():
    path.write_bytes(struct.pack("<4sIQQ", b"GGUF", 3, tensors, keys) + rest + bytes(256))
    arrays, metadata = mx.load(str(path), return_metadata=True)
    print(f"{label}: want an error, got keys {list(metadata)} and tensors {list(arrays)}")
