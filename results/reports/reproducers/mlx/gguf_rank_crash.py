"""A GGUF tensor with too many extents aborts the process.

Each load runs in a child process with a time limit.

Cases: gguf.dims.count-max

Prints:
    2^32 - 1 extents: want an error, got SIGABRT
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
    "2^32 - 1 extents": (1, 0, struct.pack("<Q1sI", 1, b"a", 2**32 - 1)),
}
for label, (tensors, keys, rest) in FILES.items():
    path.write_bytes(struct.pack("<4sIQQ", b"GGUF", 3, tensors, keys) + rest + bytes(256))
    child = subprocess.run([sys.executable, "-c", LOAD, path], capture_output=True, text=True, timeout=60)
    print(f"{label}: want an error, got {signal.Signals(-child.returncode).name}")
