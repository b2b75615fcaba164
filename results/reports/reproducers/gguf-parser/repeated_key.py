"""A GGUF file that has a key twice loads, with one of the two values.

Cases: gguf.key.duplicate*

Prints:
    one key twice: want an error, got keys ['k'] and 0 tensors
"""

import struct
import tempfile
from pathlib import Path

from gguf_parser import GGUFParser

folder = tempfile.TemporaryDirectory()
path = Path(folder.name, "a.gguf")
# The counts of tensors and of keys, and what follows them.
FILES = {
    "one key twice": (0, 2, 2 * struct.pack("<Q1sII", 1, b"k", 4, 1)),
}
for label, (tensors, keys, rest) in FILES.items():
    path.write_bytes(struct.pack("<4sIQQ", b"GGUF", 3, tensors, keys) + rest + bytes(256))
    parser = GGUFParser(path)
    parser.parse()
    print(f"{label}: want an error, got keys {list(parser.metadata)} and {len(parser.tensors_info)} tensors")
