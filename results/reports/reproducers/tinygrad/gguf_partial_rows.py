"""A GGUF tensor whose rows are not whole blocks is accepted.

Cases: gguf.block.spans-rows*

Prints:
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
    "Q8_0 rows of 16": (1, 0, struct.pack("<Q1sIQQIQ", 1, b"a", 2, 16, 2, 8, 0)),
}
for label, (tensors, keys, rest) in FILES.items():
    path = path.with_stem(label)
    path.write_bytes(struct.pack("<4sIQQ", b"GGUF", 3, tensors, keys) + rest + bytes(256))
    metadata, loaded = gguf_load(path)
    print(f"{label}: want an error, got keys {list(metadata)} and tensors {list(loaded)}")
