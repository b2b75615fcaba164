"""`contents` flattens an array of arrays, and gives the strings in a mixed one as numbers.

Cases: gguf.array.nested gguf.array.nested-mixed

Prints:
    want [[1, 2, 3], [4]], got [1, 2, 3, 4]
    want [[1, 2], ['x']], got [1, 2, 120]
"""

import tempfile
from pathlib import Path

import gguf

folder = tempfile.TemporaryDirectory()
path = Path(folder.name, "a.gguf")
for value in ([[1, 2, 3], [4]], [[1, 2], ["x"]]):
    writer = gguf.GGUFWriter(path, "example")
    writer.add_array("k", value)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    print(f"want {value}, got {gguf.GGUFReader(path).fields['k'].contents()}")
