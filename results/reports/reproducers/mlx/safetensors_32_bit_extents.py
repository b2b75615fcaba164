"""Safetensors extents are cut to 32 bits, so an empty tensor with a wider one gets another shape.

Cases: st.shape.empty-wide st.shape.empty-overflow st.shape.wrap* st.property.damaged

Prints:
    want shape (0, 4294967299), got (0, 3)
    2^32 + 4 elements in 4 bytes: want an error, got shape (4,)
"""

import json
import struct
import tempfile
from pathlib import Path

import mlx.core as mx

folder = tempfile.TemporaryDirectory()
path = Path(folder.name, "a.safetensors")


def load(shape, offsets, data):
    header = json.dumps({"a": {"dtype": "U8", "shape": shape, "data_offsets": offsets}}).encode()
    path.write_bytes(struct.pack("<Q", len(header)) + header + data)
    return mx.load(str(path))["a"]


print(f"want shape {(0, 2**32 + 3)}, got {load([0, 2**32 + 3], [0, 0], b'').shape}")
print(f"2^32 + 4 elements in 4 bytes: want an error, got shape {load([2**32 + 4], [0, 4], b'data').shape}")
