"""A GGUF file that has a key or a tensor's name twice loads, with one of the two.

Cases: gguf.key.duplicate* gguf.name.duplicate*

Prints:
    one key twice: want an error, got keys ['k'] and tensors []
    one name twice: want an error, got keys [] and tensors ['a']
"""

import struct
import tempfile
from pathlib import Path

from tinygrad.llm.gguf import gguf_load

folder = tempfile.TemporaryDirectory()
path = Path(folder.name, "a.gguf")
# The counts of tensors and of keys, and what follows them.
FILES = {
    "one key twice": (0, 2, 2 * struct.pack("<Q1sII", 1, b"k", 4, 1)),
    "one name twice": (
        2,
        0,
        struct.pack("<Q1sIQIQ", 1, b"a", 1, 8, 0, 0) + struct.pack("<Q1sIQIQ", 1, b"a", 1, 4, 0, 32),
    ),
}
for label, (tensors, keys, rest) in FILES.items():
    path = path.with_stem(label)
    path.write_bytes(struct.pack("<4sIQQ", b"GGUF", 3, tensors, keys) + rest + bytes(256))
    metadata, loaded = gguf_load(path)
    print(f"{label}: want an error, got keys {list(metadata)} and tensors {list(loaded)}")
