"""GGUF files that the format forbids, but whose meaning is plain, load without an error.

Same as: gguf/lenient.py

Cases: gguf.key.empty gguf.array.bad-type-empty gguf.offset.unaligned*

Prints:
    an empty key: want an error, got keys [''] and 0 tensors
    empty array of type 13: want an error, got keys ['k'] and 0 tensors
    offset 4: want an error, got keys [] and 1 tensors
"""

import struct
import tempfile
from pathlib import Path

from diffusers.models.model_loading_utils import load_gguf_checkpoint

folder = tempfile.TemporaryDirectory()
path = Path(folder.name, "a.gguf")
# The counts of tensors and of keys, and what follows them.
FILES = {
    "an empty key": (0, 1, struct.pack("<Q0sII", 0, b"", 4, 1)),
    "empty array of type 13": (0, 1, struct.pack("<Q1sIIQ", 1, b"k", 9, 13, 0)),
    "offset 4": (1, 0, struct.pack("<Q1sIQIQ", 1, b"a", 1, 8, 0, 4)),
}
for label, (tensors, keys, rest) in FILES.items():
    path.write_bytes(struct.pack("<4sIQQ", b"GGUF", 3, tensors, keys) + rest + bytes(256))
    state = load_gguf_checkpoint(path)
    print(f"{label}: want an error, got keys {list(state.metadata)[3:]} and {len(state)} tensors")
