"""From a big-endian file, BF16 and block tensors come as unswapped uint8, which `dequantize` misreads.

Arrays of the other types carry their byte order.

By design: these are the stored bytes, and the caller can learn their order from `reader.endianess`.

Cases: gguf.endian.big-bf16 gguf.endian.big/q*

Prints:
    BF16: want 1, got -5.79e-39
    Q8_0: want 1, got 3.58e-06
"""

import struct
import tempfile
from pathlib import Path

import gguf

folder = tempfile.TemporaryDirectory()
path = Path(folder.name, "a.gguf")
for name, data in {"BF16": b"\x3f\x80" * 32, "Q8_0": struct.pack(">e", 1) + b"\1" * 32}.items():
    header = struct.pack(
        ">4sIQQQ1sIQIQ", b"GGUF", 3, 1, 0, 1, b"a", 1, 32, gguf.GGMLQuantizationType[name], 0
    )
    path.write_bytes(header.ljust(64, b"\0") + data)
    tensor = gguf.GGUFReader(path).tensors[0]
    print(f"{name}: want 1, got {gguf.dequantize(tensor.data, tensor.tensor_type)[0]:.3g}")
