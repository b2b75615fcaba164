"""A big-endian GGUF file, or one of version 1, is read as little-endian version 3 and ends the process.

Each load runs in a child process with a time limit.

Cases: gguf.endian.big* gguf.version.1

Prints:
    big-endian: want the key or an error, got SIGSEGV
    version 1: want the key or an error, got SIGSEGV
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
FILES = {
    "big-endian": struct.pack(">4sIQQQ1sII", b"GGUF", 3, 0, 1, 1, b"k", 4, 7),
    "version 1": struct.pack("<4sIIII4sII", b"GGUF", 1, 0, 1, 4, b"name", 4, 7),
}
for label, header in FILES.items():
    path.write_bytes(header.ljust(64, b"\0"))
    child = subprocess.run([sys.executable, "-c", LOAD, path], capture_output=True, text=True, timeout=60)
    print(f"{label}: want the key or an error, got {signal.Signals(-child.returncode).name}")
