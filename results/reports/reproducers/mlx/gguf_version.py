"""The GGUF version is not checked, so a big-endian file or one of version 1 ends the process.

Every file is read as little-endian version 3. The first two loads run in a child process with a time limit.

Cases: gguf.endian.big* gguf.version.1 gguf.version.0 gguf.version.4 gguf.version.high-bits
Cases: gguf.endian.mixed

Prints:
    big-endian: want the key or an error, got SIGSEGV
    version 1: want the key or an error, got SIGSEGV
    version 0x0: want an error, got tensors ['a']
    version 0x4: want an error, got tensors ['a']
    version 0x10003: want an error, got tensors ['a']
    version 0x3000000: want an error, got tensors ['a']
"""

import signal
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

import mlx.core as mx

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

for version in (0, 4, 0x10003, 0x3000000):
    header = struct.pack("<4sIQQQ1sIQIQ", b"GGUF", version, 1, 0, 1, b"a", 1, 8, 0, 0)
    path.write_bytes(header.ljust(96, b"\0"))
    print(f"version {version:#x}: want an error, got tensors {list(mx.load(str(path)))}")
