"""A file without tensors that ends inside its last string or array loads without an error.

Cases: gguf.cut.in-last-*

Prints:
    cut string: want an error, got 'abcd'
    cut array: want an error, got [1, 2]
"""

import struct
import tempfile
from pathlib import Path

import gguf

folder = tempfile.TemporaryDirectory()
path = Path(folder.name, "a.gguf")
header = struct.pack("<4sIQQQ1s", b"GGUF", 3, 0, 1, 1, b"k")
values = {"string": struct.pack("<IQ8s", 8, 8, b"abcdefgh"), "array": struct.pack("<IIQ3I", 9, 4, 3, 1, 2, 3)}
for label, value in values.items():
    path.write_bytes(header + value[:-4])
    print(f"cut {label}: want an error, got {gguf.GGUFReader(path).fields['k'].contents()!r}")
