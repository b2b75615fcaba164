"""`gguf_init_from_file` aborts on an empty key.

Under a key count that is too high, zero padding is read as such a key. It returns NULL for other bad
headers. Each load runs in a child process with a time limit. libggml-base.so must be on the library path.

Cases: gguf.key.empty gguf.count.keys-large/no-tensors gguf.count.keys-high-bits/no-tensors

Prints:
    an empty key: want a context or NULL, got SIGABRT
"""

import os
import signal
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

folder = tempfile.TemporaryDirectory()
path = Path(folder.name, "a.gguf")
LOAD = """
import ctypes as c, os, resource, sys
resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))
class Params(c.Structure):
    _fields_ = [("no_alloc", c.c_bool), ("ctx", c.POINTER(c.c_void_p))]
ggml = c.CDLL("libggml-base.so")
ggml.gguf_init_from_file(os.fsencode(sys.argv[1]), Params(False, c.pointer(c.c_void_p())))
"""
os.environ["GGML_NO_BACKTRACE"] = "1"
# The counts of tensors and of keys, and what follows them.
FILES = {
    "an empty key": (0, 1, struct.pack("<Q0sII", 0, b"", 4, 1)),
}
for label, (tensors, keys, rest) in FILES.items():
    path.write_bytes(struct.pack("<4sIQQ", b"GGUF", 3, tensors, keys) + rest + bytes(256))
    child = subprocess.run([sys.executable, "-c", LOAD, path], capture_output=True, text=True, timeout=60)
    print(f"{label}: want a context or NULL, got {signal.Signals(-child.returncode).name}")
