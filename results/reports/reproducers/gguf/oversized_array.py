"""The reader goes on past the end of a tiny file whose u8 array claims 2^30 items, and its memory grows.

The load runs in a child process, which is ended after one second of CPU time.

Cases: gguf.array.len-large gguf.array.len-max

Prints:
    49 bytes: want an error, got no answer in one second
"""

import os
import signal
import struct
import tempfile
from pathlib import Path

import gguf

folder = tempfile.TemporaryDirectory()
path = Path(folder.name, "a.gguf")
path.write_bytes(struct.pack("<4sIQQQ1sIIQ", b"GGUF", 3, 0, 1, 1, b"k", 9, 0, 2**30))
if os.fork() == 0:
    signal.setitimer(signal.ITIMER_PROF, 1)
    gguf.GGUFReader(path)
    os._exit(0)
if os.WTERMSIG(os.wait()[1]) == signal.SIGPROF:
    print(f"{path.stat().st_size} bytes: want an error, got no answer in one second")
