"""GGUF metadata of type u8 comes as bytes, where every other integer type comes as a number.

Cases: gguf.value.u8 gguf.array.numbers gguf.property.valid

Prints:
    want 65, got b'A'
"""

import struct
import tempfile
from pathlib import Path

from tinygrad.llm.gguf import gguf_load

folder = tempfile.TemporaryDirectory()
path = Path(folder.name, "a.gguf")
path.write_bytes(struct.pack("<4sIQQQ1sIB", b"GGUF", 3, 0, 1, 1, b"k", 0, 65))
print(f"want 65, got {gguf_load(path)[0]['k']}")
