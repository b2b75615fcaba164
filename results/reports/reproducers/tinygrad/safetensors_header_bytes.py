"""A header in UTF-16, and a header length that runs past the end of the file, load without an error.

Cases: st.json.utf16 st.len.past-eof

Prints:
    UTF-16: want an error, got {}
    past the end: want an error, got {}
"""

import struct
import tempfile
from pathlib import Path

from tinygrad.nn.state import safe_load

folder = tempfile.TemporaryDirectory()
for label, length, header in (("UTF-16", 4, "{}".encode("utf-16-le")), ("past the end", 66, b"{}")):
    path = Path(folder.name, label)
    path.write_bytes(struct.pack("<Q", length) + header)
    print(f"{label}: want an error, got {safe_load(path)}")
