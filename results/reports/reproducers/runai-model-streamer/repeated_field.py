"""A safetensors entry that has a field twice loads, with one of the two values.

Cases: st.entry.dup-field

Prints:
    two dtypes in one entry: want an error, got {'a': (2,)}
"""

import struct
import tempfile
from pathlib import Path

from runai_model_streamer import SafetensorsStreamer

# A header, and the bytes of data after it.
FILES = {
    "two dtypes in one entry": ('{"a":{"dtype":"I32","dtype":"F32","shape":[2],"data_offsets":[0,8]}}', 8),
}
folder = tempfile.TemporaryDirectory()
for label, (text, size) in FILES.items():
    path, header = Path(folder.name, f"{label}.safetensors"), text.encode()
    path.write_bytes(struct.pack("<Q", len(header)) + header + bytes(size))
    with SafetensorsStreamer() as streamer:
        streamer.stream_file(str(path))
        shapes = {name: tuple(tensor.shape) for name, tensor in streamer.get_tensors()}
    print(f"{label}: want an error, got {shapes}")
