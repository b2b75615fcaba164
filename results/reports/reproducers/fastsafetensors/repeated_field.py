"""A safetensors entry that has a field twice loads, with one of the two values.

Cases: st.entry.dup-field

Prints:
    two dtypes in one entry: want an error, got {'a': (2,)}
"""

import struct
import tempfile
from pathlib import Path

from fastsafetensors import fastsafe_open

# A header, and the bytes of data after it.
FILES = {
    "two dtypes in one entry": ('{"a":{"dtype":"I32","dtype":"F32","shape":[2],"data_offsets":[0,8]}}', 8),
}
folder = tempfile.TemporaryDirectory()
for label, (text, size) in FILES.items():
    path, header = Path(folder.name, f"{label}.safetensors"), text.encode()
    path.write_bytes(struct.pack("<Q", len(header)) + header + bytes(size))
    with fastsafe_open([str(path)], nogds=True, device="cpu") as file:
        shapes = {name: tuple(file.get_tensor(name).shape) for name in list(file.keys())}
    print(f"{label}: want an error, got {shapes}")
