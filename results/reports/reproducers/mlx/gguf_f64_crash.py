"""A valid GGUF file with f64 metadata ends the process.

Each load runs in a child process with a time limit.

Cases: gguf.value.f64 gguf.array.f64 gguf.property.valid

Prints:
    an f64 value: want 0.1, got SIGSEGV
    an f64 array: want 0.1, got SIGSEGV
"""

import signal
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

folder = tempfile.TemporaryDirectory()
path = Path(folder.name, "a.gguf")
LOAD = "import sys, mlx.core as mx; mx.load(sys.argv[1], return_metadata=True)"
# The counts of tensors and of keys, and what follows them.
FILES = {
    "an f64 value": (
        1,
        1,
        struct.pack("<Q1sId", 1, b"k", 12, 0.1) + struct.pack("<Q1sIQIQ", 1, b"a", 1, 8, 0, 0),
    ),
    "an f64 array": (
        1,
        1,
        struct.pack("<Q1sIIQd", 1, b"k", 9, 12, 1, 0.1) + struct.pack("<Q1sIQIQ", 1, b"a", 1, 8, 0, 0),
    ),
}
for label, (tensors, keys, rest) in FILES.items():
    path.write_bytes(struct.pack("<4sIQQ", b"GGUF", 3, tensors, keys) + rest + bytes(256))
    child = subprocess.run([sys.executable, "-c", LOAD, path], capture_output=True, text=True, timeout=60)
    print(f"{label}: want 0.1, got {signal.Signals(-child.returncode).name}")
