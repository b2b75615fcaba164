"""Invalid GGUF files load without an error.

Cases: gguf.key.duplicate* gguf.align.string gguf.align.array gguf.block.spans-rows/q4-k

Prints:
    one key twice: want an error, got keys ['k'] and tensors []
    alignment as a string: want an error, got keys ['general.alignment'] and tensors []
    alignment as an array: want an error, got keys ['general.alignment'] and tensors []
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
    "one key twice": (0, 2, 2 * struct.pack("<Q1sII", 1, b"k", 4, 1)),
    "alignment as a string": (0, 1, struct.pack("<Q17sIQ2s", 17, b"general.alignment", 8, 2, b"32")),
    "alignment as an array": (0, 1, struct.pack("<Q17sIIQII", 17, b"general.alignment", 9, 4, 2, 32, 32)),
    "Q4_K rows of 128": (1, 0, struct.pack("<Q1sIQQIQ", 1, b"a", 2, 128, 2, 12, 0)),
}
for label, (tensors, keys, rest) in FILES.items():
    path.write_bytes(struct.pack("<4sIQQ", b"GGUF", 3, tensors, keys) + rest + bytes(256))
    arrays, metadata = mx.load(str(path), return_metadata=True)
    print(f"{label}: want an error, got keys {list(metadata)} and tensors {list(arrays)}")
