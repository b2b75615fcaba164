"""A GGUF file without tensors that ends inside its last string loads without an error.

Cases: gguf.cut.in-last-string

Prints:
    want an error, got {'k': 'abcde'}
"""

import struct
import tempfile
from pathlib import Path

from tinygrad.llm.gguf import gguf_load

folder = tempfile.TemporaryDirectory()
path = Path(folder.name, "a.gguf")
path.write_bytes(struct.pack("<4sIQQQ1sIQ8s", b"GGUF", 3, 0, 1, 1, b"k", 8, 8, b"abcdefgh")[:-3])
print(f"want an error, got {gguf_load(path)[0]}")
