"""The length that a GGUF string claims is not compared with the file's, so a tiny file can use up the memory.

So it is allocated, and a cut last string loads. A count that is too high has the same effect, since other
bytes are then read as a length. The script claims 2^60 bytes, which no machine grants. A tensor's extents
are read in the same way.

Cases: gguf.count.*-large gguf.count.*-high-bits gguf.count.keys-max gguf.string.len-large*
Cases: gguf.array.len-strings gguf.dims.count-max gguf.cut.in-last-string gguf.property.mutated
Cases: gguf.property.damaged

Prints:
    cut string: want an error, got {'k': 'abcde'}
    32 bytes: want an error about the file, got MemoryError
"""

import struct
import tempfile
from pathlib import Path

from gguf_parser import GGUFParser

folder = tempfile.TemporaryDirectory()
path = Path(folder.name, "a.gguf")
path.write_bytes(struct.pack("<4sIQQQ1sIQ8s", b"GGUF", 3, 0, 1, 1, b"k", 8, 8, b"abcdefgh")[:-3])
parser = GGUFParser(path)
parser.parse()
print(f"cut string: want an error, got {parser.metadata}")

path.write_bytes(struct.pack("<4sIQQQ", b"GGUF", 3, 0, 1, 2**60))
try:
    parser.parse()
except MemoryError:
    print("32 bytes: want an error about the file, got MemoryError")
