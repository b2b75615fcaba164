"""A safetensors range that runs past the end of the file is cut short and accepted.

Cases: st.property.damaged

Prints:
    a range past the end: want an error, got {'a': (2,)}
"""

import struct
import tempfile
from pathlib import Path

from tinygrad.nn.state import safe_load

# A header, and the bytes of data after it.
FILES = {
    "a range past the end": ('{"a":{"dtype":"F32","shape":[2],"data_offsets":[0,16]}}', 8),
}
folder = tempfile.TemporaryDirectory()
for label, (text, size) in FILES.items():
    path, header = Path(folder.name, f"{label}.safetensors"), text.encode()
    path.write_bytes(struct.pack("<Q", len(header)) + header + bytes(size))
    shapes = {name: tensor.shape for name, tensor in safe_load(path).items()}
    print(f"{label}: want an error, got {shapes}")
