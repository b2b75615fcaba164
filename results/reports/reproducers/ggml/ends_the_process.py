"""`gguf_init_from_file` ends the process on some headers, where it returns NULL for other bad ones.

Each load runs in a child process with a time limit. libggml-base.so must be on the library path. Under a
key count that is too high, zero padding is read as an empty key.

Cases: gguf.key.empty gguf.align.u64 gguf.align.string gguf.align.array gguf.dims.zero-later
Cases: gguf.count.keys-large/no-tensors gguf.count.keys-high-bits/no-tensors

Prints:
    an empty key: want a context or NULL, got SIGABRT
    alignment as u64: want a context or NULL, got SIGABRT
    alignment as a string: want a context or NULL, got SIGABRT
    alignment as an array: want a context or NULL, got SIGABRT
    extents [4, 0]: want a context or NULL, got SIGFPE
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
    "alignment as u64": (0, 1, struct.pack("<Q17sIQ", 17, b"general.alignment", 10, 64)),
    "alignment as a string": (0, 1, struct.pack("<Q17sIQ2s", 17, b"general.alignment", 8, 2, b"32")),
    "alignment as an array": (0, 1, struct.pack("<Q17sIIQII", 17, b"general.alignment", 9, 4, 2, 32, 32)),
    "extents [4, 0]": (1, 0, struct.pack("<Q1sIQQIQ", 1, b"a", 2, 4, 0, 0, 0)),
}
for label, (tensors, keys, rest) in FILES.items():
    path.write_bytes(struct.pack("<4sIQQ", b"GGUF", 3, tensors, keys) + rest + bytes(256))
    child = subprocess.run([sys.executable, "-c", LOAD, path], capture_output=True, text=True, timeout=60)
    print(f"{label}: want a context or NULL, got {signal.Signals(-child.returncode).name}")
