"""A GGUF tensor of the removed type 4 ends the process with a division by zero.

Each load runs in a child process with a time limit.

Cases: gguf.type.id-4

Prints:
    tensor type 4: want an error, got SIGFPE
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
    "tensor type 4": (1, 0, struct.pack("<Q1sIQIQ", 1, b"a", 1, 32, 4, 0)),
}
for label, (tensors, keys, rest) in FILES.items():
    path.write_bytes(struct.pack("<4sIQQ", b"GGUF", 3, tensors, keys) + rest + bytes(256))
    child = subprocess.run([sys.executable, "-c", LOAD, path], capture_output=True, text=True, timeout=60)
    print(f"{label}: want an error, got {signal.Signals(-child.returncode).name}")
