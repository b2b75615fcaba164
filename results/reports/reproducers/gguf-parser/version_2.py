"""A GGUF file of version 2, whose layout is that of version 3, is refused.

By design: the parser takes only version 3, and its error says so.

Cases: gguf.version.2 gguf.property.valid

Prints:
    want a file without tensors, got GGUFParseError('Unsupported version')
"""

import struct
import tempfile
from pathlib import Path

from gguf_parser import GGUFParseError, GGUFParser

folder = tempfile.TemporaryDirectory()
path = Path(folder.name, "a.gguf")
path.write_bytes(struct.pack("<4sIQQ", b"GGUF", 2, 0, 0))
try:
    GGUFParser(path).parse()
except GGUFParseError as error:
    print(f"want a file without tensors, got {error!r}")
