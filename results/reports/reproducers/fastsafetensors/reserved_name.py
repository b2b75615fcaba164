"""A file with a tensor named `__metadata__` loads without that tensor.

Cases: st.meta.is-tensor

Prints:
    a tensor named __metadata__: want an error, got {}
"""

import struct
import tempfile
from pathlib import Path

from fastsafetensors import fastsafe_open

ENTRY = '{"dtype":"F32","shape":[2],"data_offsets":[0,8]}'
# A header, and the bytes of data after it.
FILES = {
    "a tensor named __metadata__": (f'{{"__metadata__":{ENTRY}}}', 8),
}
folder = tempfile.TemporaryDirectory()
for label, (text, size) in FILES.items():
    path, header = Path(folder.name, f"{label}.safetensors"), text.encode()
    path.write_bytes(struct.pack("<Q", len(header)) + header + bytes(size))
    with fastsafe_open([str(path)], nogds=True, device="cpu") as file:
        shapes = {name: tuple(file.get_tensor(name).shape) for name in list(file.keys())}
    print(f"{label}: want an error, got {shapes}")
