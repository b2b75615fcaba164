"""The reader goes on past the end of the file, so a tiny file can use up the memory.

So a cut last string or array loads, and a u8 array that claims 2^30 items is read while the memory grows.
That load runs in a child process, which is ended after half a second of CPU time.

Cases: gguf.array.len-large gguf.array.len-max gguf.cut.in-last-*

Prints:
    cut string: want an error, got 'abcd'
    cut array: want an error, got [1, 2]
    2^30 items in 49 bytes: want an error, got no answer in half a second
"""

import os
import signal
import struct
import tempfile
from pathlib import Path

import gguf

folder = tempfile.TemporaryDirectory()
path = Path(folder.name, "a.gguf")
header = struct.pack("<4sIQQQ1s", b"GGUF", 3, 0, 1, 1, b"k")
values = {"string": struct.pack("<IQ8s", 8, 8, b"abcdefgh"), "array": struct.pack("<IIQ3I", 9, 4, 3, 1, 2, 3)}
for label, value in values.items():
    path.write_bytes(header + value[:-4])
    print(f"cut {label}: want an error, got {gguf.GGUFReader(path).fields['k'].contents()!r}", flush=True)

path.write_bytes(header + struct.pack("<IIQ", 9, 0, 2**30))
if os.fork() == 0:
    signal.setitimer(signal.ITIMER_PROF, 0.5)
    gguf.GGUFReader(path)
    os._exit(0)
if os.WTERMSIG(os.wait()[1]) == signal.SIGPROF:
    print(f"2^30 items in {path.stat().st_size} bytes: want an error, got no answer in half a second")
