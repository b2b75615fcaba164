"""Without `no_alloc`, the size that a header claims is allocated before it is compared with the file's.

If the allocation fails, the process aborts. Each load runs in a child process with 1 GiB of address space.
libggml-base.so must be on the library path.

Cases: gguf.dims.beyond-file gguf.dims.wrap32 gguf.property.damaged gguf.property.mutated
Cases: gguf.align.beyond-file

Prints:
    a tensor of 1 TiB: want NULL, got SIGABRT after asking for 1048576.00 MB
    alignment 2^31: want NULL, got SIGABRT after asking for 2048.00 MB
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
    "a tensor of 1 TiB": (1, 0, struct.pack("<Q1sIQIQ", 1, b"a", 1, 2**38, 0, 0)),
    "alignment 2^31": (
        1,
        1,
        struct.pack("<Q17sII", 17, b"general.alignment", 4, 2**31)
        + struct.pack("<Q1sIQIQ", 1, b"a", 1, 8, 0, 0),
    ),
}
for label, (tensors, keys, rest) in FILES.items():
    path.write_bytes(struct.pack("<4sIQQ", b"GGUF", 3, tensors, keys) + rest + bytes(256))
    child = subprocess.run([sys.executable, "-c", LOAD, path], capture_output=True, text=True, timeout=60)
    size = child.stderr.partition("attempted to allocate")[2].partition(")")[0].strip()
    print(f"{label}: want NULL, got {signal.Signals(-child.returncode).name} after asking for {size}")
