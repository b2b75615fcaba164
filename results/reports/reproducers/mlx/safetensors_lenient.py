"""Safetensors files that the format forbids, but whose meaning is plain, load without an error.

Cases: st.file.trailing-* st.offsets.no-tensors-with-data st.json.nul-padding st.json.bom st.meta.not-map
Cases: st.meta.twice st.offsets.gap* st.offsets.overlap* st.offsets.contained st.offsets.alias

Prints:
    bytes after the data: want an error, got {'a': (2,)}
    NUL as padding: want an error, got {'a': (2,)}
    a byte order mark: want an error, got {'a': (2,)}
    a string as metadata: want an error, got {'a': (2,)}
    metadata twice: want an error, got {'a': (2,)}
    a gap: want an error, got {'a': (2,)}
    shared bytes: want an error, got {'a': (2,), 'b': (2,)}
"""

import struct
import tempfile
from pathlib import Path

import mlx.core as mx

ENTRY = '{"dtype":"F32","shape":[2],"data_offsets":[0,8]}'
# A header, and the bytes of data after it.
FILES = {
    "bytes after the data": ('{"a":{"dtype":"F32","shape":[2],"data_offsets":[0,8]}}', 16),
    "NUL as padding": ('{"a":{"dtype":"F32","shape":[2],"data_offsets":[0,8]}}\x00', 8),
    "a byte order mark": ('\ufeff{"a":{"dtype":"F32","shape":[2],"data_offsets":[0,8]}}', 8),
    "a string as metadata": (f'{{"__metadata__":"","a":{ENTRY}}}', 8),
    "metadata twice": (f'{{"__metadata__":{{}},"__metadata__":{{}},"a":{ENTRY}}}', 8),
    "a gap": ('{"a":{"dtype":"F32","shape":[2],"data_offsets":[8,16]}}', 16),
    "shared bytes": (f'{{"a":{ENTRY},"b":{ENTRY}}}', 8),
}
folder = tempfile.TemporaryDirectory()
for label, (text, size) in FILES.items():
    path, header = Path(folder.name, f"{label}.safetensors"), text.encode()
    path.write_bytes(struct.pack("<Q", len(header)) + header + bytes(size))
    shapes = {name: array.shape for name, array in sorted(mx.load(str(path)).items())}
    print(f"{label}: want an error, got {shapes}")
