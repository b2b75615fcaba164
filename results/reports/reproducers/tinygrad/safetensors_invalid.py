"""Safetensors headers that have no single meaning load without an error.

Cases: st.entry.dup-field st.name.dup-distinct-ranges st.name.dup-by-escape st.meta.is-tensor
Cases: st.shape.minus-one st.shape.null st.property.damaged

Prints:
    two dtypes in one entry: want an error, got {'a': (2,)}
    one name twice: want an error, got {'a': (2,)}
    a tensor named __metadata__: want an error, got {}
    an extent of -1: want an error, got {'a': (2,)}
    a null shape: want an error, got {'a': (2,)}
    a range past the end: want an error, got {'a': (2,)}
"""

import struct
import tempfile
from pathlib import Path

from tinygrad.nn.state import safe_load

ENTRY = '{"dtype":"F32","shape":[2],"data_offsets":[0,8]}'
# A header, and the bytes of data after it.
FILES = {
    "two dtypes in one entry": ('{"a":{"dtype":"I32","dtype":"F32","shape":[2],"data_offsets":[0,8]}}', 8),
    "one name twice": (f'{{"a":{ENTRY},"a":{{"dtype":"F32","shape":[2],"data_offsets":[8,16]}}}}', 16),
    "a tensor named __metadata__": (f'{{"__metadata__":{ENTRY}}}', 8),
    "an extent of -1": ('{"a":{"dtype":"F32","shape":[-1],"data_offsets":[0,8]}}', 8),
    "a null shape": ('{"a":{"dtype":"F32","shape":null,"data_offsets":[0,8]}}', 8),
    "a range past the end": ('{"a":{"dtype":"F32","shape":[2],"data_offsets":[0,16]}}', 8),
}
folder = tempfile.TemporaryDirectory()
for label, (text, size) in FILES.items():
    path, header = Path(folder.name, f"{label}.safetensors"), text.encode()
    path.write_bytes(struct.pack("<Q", len(header)) + header + bytes(size))
    shapes = {name: tensor.shape for name, tensor in safe_load(path).items()}
    print(f"{label}: want an error, got {shapes}")
