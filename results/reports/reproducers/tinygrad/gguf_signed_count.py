"""A GGUF count of 2^64 - 1 tensors is read as negative, and gives an empty model.

Cases: gguf.count.tensors-max

Prints:
    2^64 - 1 tensors: want an error, got keys [] and tensors []
"""

import struct
import tempfile
from pathlib import Path

from tinygrad.llm.gguf import gguf_load

folder = tempfile.TemporaryDirectory()
path = Path(folder.name, "a.gguf")
# The counts of tensors and of keys, and what follows them.
FILES = {
    "2^64 - 1 tensors": (2**64 - 1, 0, b""),
}
for label, (tensors, keys, rest) in FILES.items():
    path = path.with_stem(label)
    path.write_bytes(struct.pack("<4sIQQ", b"GGUF", 3, tensors, keys) + rest + bytes(256))
    metadata, loaded = gguf_load(path)
    print(f"{label}: want an error, got keys {list(metadata)} and tensors {list(loaded)}")
