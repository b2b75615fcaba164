"""The length that a string claims is allocated before it is compared with the file's.

A count that is too high has the same effect, since other bytes are then read as a length. The script claims
2^60 bytes, which no machine grants.

Cases: gguf.count.*-large gguf.count.*-high-bits gguf.string.len-large* gguf.array.len-strings
Cases: gguf.property.mutated gguf.property.damaged

Prints:
    32 bytes: want an error about the file, got MemoryError
"""

import struct
import tempfile
from pathlib import Path

from tinygrad.llm.gguf import gguf_load

folder = tempfile.TemporaryDirectory()
path = Path(folder.name, "a.gguf")
path.write_bytes(struct.pack("<4sIQQQ", b"GGUF", 3, 0, 1, 2**60))
try:
    gguf_load(path)
except MemoryError:
    print("32 bytes: want an error about the file, got MemoryError")
