"""The length that a GGUF string claims is not compared with the file's, so a tiny file can use up the memory.

So it is allocated, and a cut last string loads. A count that is too high has the same effect, since other
bytes are then read as a length. The script claims 2^60 bytes, which no machine grants.

Cases: gguf.count.*-large gguf.count.*-high-bits gguf.string.len-large* gguf.array.len-strings
Cases: gguf.cut.in-last-string gguf.property.mutated gguf.property.damaged

Prints:
    cut string: want an error, got {'k': 'abcde'}
    32 bytes: want an error about the file, got MemoryError
"""

import struct
import tempfile
from pathlib import Path

from tinygrad.llm.gguf import gguf_load

folder = tempfile.TemporaryDirectory()
path = Path(folder.name, "a.gguf")
path.write_bytes(struct.pack("<4sIQQQ1sIQ8s", b"GGUF", 3, 0, 1, 1, b"k", 8, 8, b"abcdefgh")[:-3])
print(f"cut string: want an error, got {gguf_load(path)[0]}")

path = path.with_stem("b")
path.write_bytes(struct.pack("<4sIQQQ", b"GGUF", 3, 0, 1, 2**60))
try:
    gguf_load(path)
except MemoryError:
    print("32 bytes: want an error about the file, got MemoryError")
