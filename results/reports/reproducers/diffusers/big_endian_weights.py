"""BF16 and block tensors of a big-endian GGUF file are decoded as little-endian, and give other weights.

The loader does not ask gguf-py for the byte order, nor tell its caller. A big-endian file that also has an
F32 or F16 tensor is refused.

Cases: gguf.endian.big-bf16 gguf.endian.big/q*

Prints:
    BF16: want 1, got -5.79e-39
    Q8_0: want 1, got 3.58e-06
"""

import struct
import tempfile
from pathlib import Path

from diffusers.models.model_loading_utils import load_gguf_checkpoint
from diffusers.quantizers.gguf.utils import dequantize_gguf_tensor

folder = tempfile.TemporaryDirectory()
path = Path(folder.name, "a.gguf")
# The number of the type, and 32 weights of 1.
TENSORS = {"BF16": (30, b"\x3f\x80" * 32), "Q8_0": (8, struct.pack(">e", 1) + b"\1" * 32)}
for name, (kind, data) in TENSORS.items():
    header = struct.pack(">4sIQQQ1sIQIQ", b"GGUF", 3, 1, 0, 1, b"a", 1, 32, kind, 0)
    path.write_bytes(header.ljust(64, b"\0") + data)
    print(f"{name}: want 1, got {dequantize_gguf_tensor(load_gguf_checkpoint(path)['a'])[0]:.3g}")
