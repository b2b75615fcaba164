"""Safetensors extents that are negative, fractions or booleans are accepted.

Cases: st.shape.two-negatives st.shape.fraction st.shape.bool

Prints:
    negative extents: want an error, got {'a': (-1, -2)}
    an extent of 2.5: want an error, got {'a': (2,)}
    an extent of true: want an error, got {'a': (1, 2)}
"""

import struct
import tempfile
from pathlib import Path

import mlx.core as mx

# A header, and the bytes of data after it.
FILES = {
    "negative extents": ('{"a":{"dtype":"F32","shape":[-1,-2],"data_offsets":[0,8]}}', 8),
    "an extent of 2.5": ('{"a":{"dtype":"F32","shape":[2.5],"data_offsets":[0,8]}}', 8),
    "an extent of true": ('{"a":{"dtype":"F32","shape":[true,2],"data_offsets":[0,8]}}', 8),
}
folder = tempfile.TemporaryDirectory()
for label, (text, size) in FILES.items():
    path, header = Path(folder.name, f"{label}.safetensors"), text.encode()
    path.write_bytes(struct.pack("<Q", len(header)) + header + bytes(size))
    shapes = {name: array.shape for name, array in sorted(mx.load(str(path)).items())}
    print(f"{label}: want an error, got {shapes}")
