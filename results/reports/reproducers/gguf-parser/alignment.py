"""An alignment that is 0, or is no number, is accepted.

Cases: gguf.align.0 gguf.align.string gguf.align.array

Prints:
    alignment 0: want an error, got keys ['general.alignment'] and 0 tensors
    alignment as a string: want an error, got keys ['general.alignment'] and 0 tensors
    alignment as an array: want an error, got keys ['general.alignment'] and 0 tensors
"""

import struct
import tempfile
from pathlib import Path

from gguf_parser import GGUFParser

folder = tempfile.TemporaryDirectory()
path = Path(folder.name, "a.gguf")
# The counts of tensors and of keys, and what follows them.
FILES = {
    "alignment 0": (0, 1, struct.pack("<Q17sII", 17, b"general.alignment", 4, 0)),
    "alignment as a string": (0, 1, struct.pack("<Q17sIQ2s", 17, b"general.alignment", 8, 2, b"32")),
    "alignment as an array": (0, 1, struct.pack("<Q17sIIQII", 17, b"general.alignment", 9, 4, 2, 32, 32)),
}
for label, (tensors, keys, rest) in FILES.items():
    path.write_bytes(struct.pack("<4sIQQ", b"GGUF", 3, tensors, keys) + rest + bytes(256))
    parser = GGUFParser(path)
    parser.parse()
    print(f"{label}: want an error, got keys {list(parser.metadata)} and {len(parser.tensors_info)} tensors")
