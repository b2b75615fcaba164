"""GGUF files that the format forbids, but whose meaning is plain, load without an error.

Cases: gguf.key.empty gguf.array.bad-type-empty gguf.align.7 gguf.offset.unaligned*

Prints:
    an empty key: want an error, got keys [''] and 0 tensors
    empty array of type 13: want an error, got keys ['k'] and 0 tensors
    alignment 7: want an error, got keys ['general.alignment'] and 0 tensors
    offset 4: want an error, got keys [] and 1 tensors
"""

import struct
import tempfile
from pathlib import Path

from gguf_parser import GGUFParser

folder = tempfile.TemporaryDirectory()
path = Path(folder.name, "a.gguf")
# The counts of tensors and of keys, and what follows them.
FILES = {
    "an empty key": (0, 1, struct.pack("<Q0sII", 0, b"", 4, 1)),
    "empty array of type 13": (0, 1, struct.pack("<Q1sIIQ", 1, b"k", 9, 13, 0)),
    "alignment 7": (0, 1, struct.pack("<Q17sII", 17, b"general.alignment", 4, 7)),
    "offset 4": (1, 0, struct.pack("<Q1sIQIQ", 1, b"a", 1, 8, 0, 4)),
}
for label, (tensors, keys, rest) in FILES.items():
    path.write_bytes(struct.pack("<4sIQQ", b"GGUF", 3, tensors, keys) + rest + bytes(256))
    parser = GGUFParser(path)
    parser.parse()
    print(f"{label}: want an error, got keys {list(parser.metadata)} and {len(parser.tensors_info)} tensors")
