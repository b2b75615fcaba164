"""At a GGUF tensor type that mlx does not know, loading stops with no error, and later tensors are missing.

Cases: gguf.type.tq?-0 gguf.type.mxfp4 gguf.type.nvfp4 gguf.type.q1-0 gguf.type.q2-0 gguf.type.f8-e4m3*
Cases: gguf.type.id-31 gguf.type.id-36 gguf.type.id-9999* gguf.type.id-max gguf.property.damaged

Prints:
    F32, TQ1_0, F32: want three tensors or an error, got ['a']
    F32, MXFP4, F32: want three tensors or an error, got ['a']
    F32, type 9999, F32: want three tensors or an error, got ['a']
"""

import struct
import tempfile
from pathlib import Path

import mlx.core as mx

folder = tempfile.TemporaryDirectory()
path = Path(folder.name, "a.gguf")
for label, kind in {"TQ1_0": 34, "MXFP4": 39, "type 9999": 9999}.items():
    header = struct.pack("<4sIQQ", b"GGUF", 3, 3, 0)
    for name, tensor_type, offset in ((b"a", 0, 0), (b"b", kind, 1024), (b"c", 0, 2048)):
        header += struct.pack("<Q1sIQIQ", 1, name, 1, 256, tensor_type, offset)
    path.write_bytes(header.ljust(128 + 3072, b"\0"))
    print(f"F32, {label}, F32: want three tensors or an error, got {list(mx.load(str(path)))}")
