"""Safetensors files that the format forbids, but whose meaning is plain, load without an error.

Cases: st.file.trailing-* st.offsets.no-tensors-with-data st.json.bom st.meta.value-* st.meta.not-map
Cases: st.meta.twice st.shape.bare-number st.offsets.three-items st.offsets.gap* st.offsets.overlap*
Cases: st.offsets.contained st.offsets.alias

Prints:
    bytes after the data: want an error, got {'a': (2,)}
    a byte order mark: want an error, got {'a': (2,)}
    a number in the metadata: want an error, got {'a': (2,)}
    a string as metadata: want an error, got {'a': (2,)}
    metadata twice: want an error, got {'a': (2,)}
    a number as shape: want an error, got {'a': (2,)}
    three offsets: want an error, got {'a': (2,)}
    a gap: want an error, got {'a': (2,)}
    shared bytes: want an error, got {'a': (2,), 'b': (2,)}
"""

import struct
import tempfile
from pathlib import Path

from tinygrad.nn.state import safe_load

ENTRY = '{"dtype":"F32","shape":[2],"data_offsets":[0,8]}'
# A header, and the bytes of data after it.
FILES = {
    "bytes after the data": ('{"a":{"dtype":"F32","shape":[2],"data_offsets":[0,8]}}', 16),
    "a byte order mark": ('\ufeff{"a":{"dtype":"F32","shape":[2],"data_offsets":[0,8]}}', 8),
    "a number in the metadata": (f'{{"__metadata__":{{"k":1}},"a":{ENTRY}}}', 8),
    "a string as metadata": (f'{{"__metadata__":"","a":{ENTRY}}}', 8),
    "metadata twice": (f'{{"__metadata__":{{}},"__metadata__":{{}},"a":{ENTRY}}}', 8),
    "a number as shape": ('{"a":{"dtype":"F32","shape":2,"data_offsets":[0,8]}}', 8),
    "three offsets": ('{"a":{"dtype":"F32","shape":[2],"data_offsets":[0,8,8]}}', 8),
    "a gap": ('{"a":{"dtype":"F32","shape":[2],"data_offsets":[8,16]}}', 16),
    "shared bytes": (f'{{"a":{ENTRY},"b":{ENTRY}}}', 8),
}
folder = tempfile.TemporaryDirectory()
for label, (text, size) in FILES.items():
    path, header = Path(folder.name, f"{label}.safetensors"), text.encode()
    path.write_bytes(struct.pack("<Q", len(header)) + header + bytes(size))
    shapes = {name: tensor.shape for name, tensor in safe_load(path).items()}
    print(f"{label}: want an error, got {shapes}")
