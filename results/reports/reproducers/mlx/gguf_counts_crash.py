"""GGUF counts and lengths are not compared with the file's size, so reading past its end crashes.

Each load runs in a child process with a time limit.

Cases: gguf.count.tensors-large* gguf.count.tensors-high-bits* gguf.count.tensors-max
Cases: gguf.count.keys-large* gguf.count.keys-high-bits* gguf.count.keys-max gguf.property.mutated

Prints:
    2^31 tensors: want an error, got SIGSEGV
    2^31 keys: want an error, got SIGSEGV
    a name of 2^62 bytes: want an error, got SIGSEGV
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
    "2^31 tensors": (2**31, 0, b""),
    "2^31 keys": (1, 2**31, struct.pack("<Q1sIQQIQ", 1, b"a", 2, 8, 2, 0, 0) + b"\1" * 64),
    "a name of 2^62 bytes": (1, 0, struct.pack("<Q", 2**62)),
}
for label, (tensors, keys, rest) in FILES.items():
    path.write_bytes(struct.pack("<4sIQQ", b"GGUF", 3, tensors, keys) + rest + bytes(256))
    child = subprocess.run([sys.executable, "-c", LOAD, path], capture_output=True, text=True, timeout=60)
    print(f"{label}: want an error, got {signal.Signals(-child.returncode).name}")
