"""Saving tensors over the file that the reader has mapped them from stores other values, with no error.

The writer truncates the file in place. These tensors lie in the first page, so the script cannot raise
SIGBUS.

Cases: writer.gguf.over-mapped writer.gguf.over-loaded

Prints:
    want [1.0, 2.0, 3.0], got [0.0, 0.0, 0.0]
"""

import tempfile
from pathlib import Path

import gguf
import numpy as np

folder = tempfile.TemporaryDirectory()
path = Path(folder.name, "a.gguf")


def save(array):
    writer = gguf.GGUFWriter(path, "example")
    writer.add_tensor("a", array)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


save(np.float32([1, 2, 3]))
save(gguf.GGUFReader(path).tensors[0].data)
print(f"want [1.0, 2.0, 3.0], got {gguf.GGUFReader(path).tensors[0].data.tolist()}")
