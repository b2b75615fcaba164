"""Safetensors files that the format forbids, but whose meaning is plain, load without an error.

Cases: st.file.trailing-* st.offsets.no-tensors-with-data st.meta.value-* st.meta.not-map st.meta.twice

Prints:
    bytes after the data: want an error, got {'a': (2,)}
    a number in the metadata: want an error, got {'a': (2,)}
    a string as metadata: want an error, got {'a': (2,)}
    metadata twice: want an error, got {'a': (2,)}
"""

import struct
import tempfile
from pathlib import Path

from fastsafetensors import fastsafe_open

ENTRY = '{"dtype":"F32","shape":[2],"data_offsets":[0,8]}'
# A header, and the bytes of data after it.
FILES = {
    "bytes after the data": ('{"a":{"dtype":"F32","shape":[2],"data_offsets":[0,8]}}', 16),
    "a number in the metadata": (f'{{"__metadata__":{{"k":1}},"a":{ENTRY}}}', 8),
    "a string as metadata": (f'{{"__metadata__":"","a":{ENTRY}}}', 8),
    "metadata twice": (f'{{"__metadata__":{{}},"__metadata__":{{}},"a":{ENTRY}}}', 8),
}
folder = tempfile.TemporaryDirectory()
for label, (text, size) in FILES.items():
    path, header = Path(folder.name, f"{label}.safetensors"), text.encode()
    path.write_bytes(struct.pack("<Q", len(header)) + header + bytes(size))
    with fastsafe_open([str(path)], nogds=True, device="cpu") as file:
        shapes = {name: tuple(file.get_tensor(name).shape) for name in list(file.keys())}
    print(f"{label}: want an error, got {shapes}")
