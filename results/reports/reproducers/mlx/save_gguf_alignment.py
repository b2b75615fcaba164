"""`save_gguf` stores a `general.alignment` from the metadata, but pads the file to 32 bytes all the same.

Cases: writer.gguf.padding/alignment

Prints:
    want the data at byte 128, got byte 96
"""

import struct
import tempfile
from pathlib import Path

import mlx.core as mx

folder = tempfile.TemporaryDirectory()
path = Path(folder.name, "a.gguf")
mx.save_gguf(str(path), {"a": mx.array([1.0, 2.0])}, {"general.alignment": mx.array(64, mx.uint32)})
print(f"want the data at byte 128, got byte {path.read_bytes().index(struct.pack('<2f', 1, 2))}")
