"""A safetensors shape of [-1] or null is accepted, and worked out from the bytes.

Cases: st.shape.minus-one st.shape.null

Prints:
    an extent of -1: want an error, got {'a': (2,)}
    a null shape: want an error, got {'a': (2,)}
"""

import struct
import tempfile
from pathlib import Path

from tinygrad.nn.state import safe_load

# A header, and the bytes of data after it.
FILES = {
    "an extent of -1": ('{"a":{"dtype":"F32","shape":[-1],"data_offsets":[0,8]}}', 8),
    "a null shape": ('{"a":{"dtype":"F32","shape":null,"data_offsets":[0,8]}}', 8),
}
folder = tempfile.TemporaryDirectory()
for label, (text, size) in FILES.items():
    path, header = Path(folder.name, f"{label}.safetensors"), text.encode()
    path.write_bytes(struct.pack("<Q", len(header)) + header + bytes(size))
    shapes = {name: tensor.shape for name, tensor in safe_load(path).items()}
    print(f"{label}: want an error, got {shapes}")
