"""The GGUF loader goes on past the end of the file, so a tiny file can use up the memory.

So a cut last string loads, and a u8 array that claims 2^30 items is read while the memory grows. That load
runs in a child process, which is ended after half a second of CPU time.

Same as: gguf/reads_past_end.py

Cases: gguf.array.len-large gguf.array.len-max gguf.cut.in-last-string

Prints:
    cut string: want an error, got 'abcd'
    2^30 items in 49 bytes: want an error, got no answer in half a second
"""

import os
import signal
import struct
import tempfile
from pathlib import Path

from diffusers.models.model_loading_utils import load_gguf_checkpoint

folder = tempfile.TemporaryDirectory()
path = Path(folder.name, "a.gguf")
header = struct.pack("<4sIQQQ1s", b"GGUF", 3, 0, 1, 1, b"k")
path.write_bytes(header + struct.pack("<IQ4s", 8, 8, b"abcd"))
print(f"cut string: want an error, got {load_gguf_checkpoint(path).metadata['k']!r}", flush=True)

path.write_bytes(header + struct.pack("<IIQ", 9, 0, 2**30))
if os.fork() == 0:
    signal.setitimer(signal.ITIMER_PROF, 0.5)
    load_gguf_checkpoint(path)
    os._exit(0)
if os.WTERMSIG(os.wait()[1]) == signal.SIGPROF:
    print(f"2^30 items in {path.stat().st_size} bytes: want an error, got no answer in half a second")
