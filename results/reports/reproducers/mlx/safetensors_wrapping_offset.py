"""A safetensors offset wraps around 64 bits, and header text is returned as the tensor.

Cases: st.offsets.wrap

Prints:
    offset 2^64 - 4: want an error, got b'5]}'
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


print(f"offset 2^64 - 4: want an error, got {bytes(load([3], [2**64 - 4, 2**64 - 1], b'abc').tolist())}")
