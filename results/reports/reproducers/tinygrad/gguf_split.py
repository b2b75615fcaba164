"""The parts of a split GGUF set are not checked against one another, as llama.cpp checks them.

Cases: split.duplicate-tensor split.total-mismatch split.wrong-number

Prints:
    one name in both parts: want an error, got tensors ['a']
    2 tensors of a declared 3: want an error, got tensors ['a', 'b']
    part 2 says it is number 5: want an error, got tensors ['a', 'b']
"""

import struct
import tempfile
from pathlib import Path

from tinygrad.llm.gguf import gguf_load


def part(name, number, count, total):
    header = struct.pack("<4sIQQQ8sIH", b"GGUF", 3, 1, 3, 8, b"split.no", 2, number)
    header += struct.pack("<Q11sIHQ19sIi", 11, b"split.count", 2, count, 19, b"split.tensors.count", 5, total)
    return (header + struct.pack("<Q1sIQIQ", 1, name, 1, 8, 0, 0)).ljust(192, b"\0")


SETS = {
    "one name in both parts": [part(b"a", 0, 2, 2), part(b"a", 1, 2, 2)],
    "2 tensors of a declared 3": [part(b"a", 0, 2, 3), part(b"b", 1, 2, 3)],
    "part 2 says it is number 5": [part(b"a", 0, 2, 2), part(b"b", 5, 2, 2)],
}
folder = tempfile.TemporaryDirectory()
for stem, (label, parts) in enumerate(SETS.items()):
    paths = [Path(folder.name, f"{stem}-0000{number}-of-00002.gguf") for number in (1, 2)]
    for path, data in zip(paths, parts, strict=True):
        path.write_bytes(data)
    print(f"{label}: want an error, got tensors {list(gguf_load(paths[0])[1])}")
