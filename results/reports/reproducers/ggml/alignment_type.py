"""`gguf_init_from_file` aborts on an alignment that is not one u32.

It returns NULL for other bad headers. Each load runs in a child process with a time limit. libggml-base.so
must be on the library path.

Cases: gguf.align.u64 gguf.align.string gguf.align.array

Prints:
    alignment as u64: want a context or NULL, got SIGABRT
    alignment as a string: want a context or NULL, got SIGABRT
    alignment as an array: want a context or NULL, got SIGABRT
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
    "alignment as u64": (0, 1, struct.pack("<Q17sIQ", 17, b"general.alignment", 10, 64)),
    "alignment as a string": (0, 1, struct.pack("<Q17sIQ2s", 17, b"general.alignment", 8, 2, b"32")),
    "alignment as an array": (0, 1, struct.pack("<Q17sIIQII", 17, b"general.alignment", 9, 4, 2, 32, 32)),
}
for label, (tensors, keys, rest) in FILES.items():
    path.write_bytes(struct.pack("<4sIQQ", b"GGUF", 3, tensors, keys) + rest + bytes(256))
    child = subprocess.run([sys.executable, "-c", LOAD, path], capture_output=True, text=True, timeout=60)
    print(f"{label}: want a context or NULL, got {signal.Signals(-child.returncode).name}")
