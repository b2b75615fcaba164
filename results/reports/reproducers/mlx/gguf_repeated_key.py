"""A GGUF file that has a key twice loads, with one of the two values.

Cases: gguf.key.duplicate*

Prints:
    one key twice: want an error, got keys ['k'] and tensors []
"""

import struct
import tempfile
from pathlib import Path

import mlx.core as mx

folder = tempfile.TemporaryDirectory()
path = Path(folder.name, "a.gguf")
# The counts of tensors and of keys, and what follows them.
FILES = {
    "one key twice": (0, 2, 2 * struct.pack("<Q1sII", 1, b"k", 4, 1)),
}
for label, (tensors, keys, rest) in FILES.items():
    path.write_bytes(struct.pack("<4sIQQ", b"GGUF", 3, tensors, keys) + rest + bytes(256))
    arrays, metadata = mx.load(str(path), return_metadata=True)
    print(f"{label}: want an error, got keys {list(metadata)} and tensors {list(arrays)}")
