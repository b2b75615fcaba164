"""`safe_save` takes a header of any size, and needs over 16 bytes of memory for each of its bytes.

One of over 100,000,000 bytes, which no reader accepts, runs out of time or memory in place of being refused.
The script shows the growth on a header of 100,000 bytes.

Cases: writer.st.meta.over-limit

Prints:
    want a few times the header's size in memory, got over 16 times
"""

import tempfile
import tracemalloc
from pathlib import Path

from tinygrad.nn.state import safe_save

SIZE = 100_000
folder = tempfile.TemporaryDirectory()
safe_save({}, str(Path(folder.name, "first.safetensors")), {"note": "to import and compile"})
tracemalloc.start()
safe_save({}, str(Path(folder.name, "a.safetensors")), {"note": "n" * SIZE})
if tracemalloc.get_traced_memory()[1] > 16 * SIZE:
    print("want a few times the header's size in memory, got over 16 times")
