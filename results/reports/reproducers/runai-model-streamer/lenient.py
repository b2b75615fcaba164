"""Safetensors files that the format forbids, but whose meaning is plain, load without an error.

Cases: st.meta.value-* st.meta.not-map st.meta.twice st.offsets.three-items

Prints:
    a number in the metadata: want an error, got {'a': (2,)}
    a string as metadata: want an error, got {'a': (2,)}
    metadata twice: want an error, got {'a': (2,)}
    three offsets: want an error, got {'a': (2,)}
"""

import struct
import tempfile
from pathlib import Path

from runai_model_streamer import SafetensorsStreamer

ENTRY = '{"dtype":"F32","shape":[2],"data_offsets":[0,8]}'
# A header, and the bytes of data after it.
FILES = {
    "a number in the metadata": (f'{{"__metadata__":{{"k":1}},"a":{ENTRY}}}', 8),
    "a string as metadata": (f'{{"__metadata__":"","a":{ENTRY}}}', 8),
    "metadata twice": (f'{{"__metadata__":{{}},"__metadata__":{{}},"a":{ENTRY}}}', 8),
    "three offsets": ('{"a":{"dtype":"F32","shape":[2],"data_offsets":[0,8,8]}}', 8),
}
folder = tempfile.TemporaryDirectory()
for label, (text, size) in FILES.items():
    path, header = Path(folder.name, f"{label}.safetensors"), text.encode()
    path.write_bytes(struct.pack("<Q", len(header)) + header + bytes(size))
    with SafetensorsStreamer() as streamer:
        streamer.stream_file(str(path))
        shapes = {name: tuple(tensor.shape) for name, tensor in streamer.get_tensors()}
    print(f"{label}: want an error, got {shapes}")
