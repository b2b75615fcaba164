"""A valid file is refused if an empty tensor is listed after the tensor that starts at the same offset.

Cases: st.shape.empty-shared/listed-last st.property.valid

Prints:
    order ['full', 'empty']: want two tensors, got Exception
"""

import json
import struct
import tempfile
from pathlib import Path

from fastsafetensors import fastsafe_open

folder = tempfile.TemporaryDirectory()
path = Path(folder.name, "a.safetensors")
full = {"dtype": "F32", "shape": [2], "data_offsets": [0, 8]}
empty = {"dtype": "F32", "shape": [0], "data_offsets": [0, 0]}
for entries in ({"empty": empty, "full": full}, {"full": full, "empty": empty}):
    header = json.dumps(entries).encode()
    path.write_bytes(struct.pack("<Q", len(header)) + header + bytes(8))
    try:
        fastsafe_open([str(path)], nogds=True, device="cpu").__exit__(None, None, None)
    except Exception as error:
        print(f"order {list(entries)}: want two tensors, got {type(error).__name__}")
