"""Invalid GGUF files load without an error.

Cases: gguf.key.duplicate* gguf.name.duplicate* gguf.count.tensors-max gguf.block.spans-rows*

Prints:
    one key twice: want an error, got keys ['k'] and tensors []
    one name twice: want an error, got keys [] and tensors ['a']
    2^64 - 1 tensors: want an error, got keys [] and tensors []
    Q8_0 rows of 16: want an error, got keys [] and tensors ['a']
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
    "2^64 - 1 tensors": (2**64 - 1, 0, b""),
    "Q8_0 rows of 16": (1, 0, struct.pack("<Q1sIQQIQ", 1, b"a", 2, 16, 2, 8, 0)),
}
for label, (tensors, keys, rest) in FILES.items():
    path = path.with_stem(label)
    path.write_bytes(struct.pack("<4sIQQ", b"GGUF", 3, tensors, keys) + rest + bytes(256))
    metadata, loaded = gguf_load(path)
    print(f"{label}: want an error, got keys {list(metadata)} and tensors {list(loaded)}")
