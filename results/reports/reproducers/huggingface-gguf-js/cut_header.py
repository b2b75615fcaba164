"""Bytes past the end of a file are read as zeros, so a file that ends inside its header loads.

Run it in a folder where `npm install @huggingface/gguf@0.4.6` has been run.

Cases: gguf.cut.after-version gguf.cut.in-* gguf.count.*-plus-one gguf.string.len-past-eof
Cases: gguf.array.len-past-eof gguf.sweep.cut/header gguf.sweep.cut/no-tensors gguf.property.damaged

Prints:
    8 of 86 bytes: want an error, got 0 keys and 0 tensors
    50 of 86 bytes: want an error, got 1 keys and 1 tensors
    70 of 86 bytes: want an error, got 1 keys and 1 tensors
"""

import struct
import subprocess
import tempfile
from pathlib import Path

folder = tempfile.TemporaryDirectory()
path = Path(folder.name, "a.gguf")
SCRIPT = """
import { gguf } from "@huggingface/gguf";
const file = await gguf(process.argv[1], { allowLocalFile: true });
console.log(`${Object.keys(file.metadata).length - 3} keys and ${file.tensorInfos.length} tensors`);
"""


def load(path):
    command = ["node", "--input-type=module", "-e", SCRIPT, path]
    return subprocess.check_output(command, text=True, timeout=60).strip()


header = struct.pack("<4sIQQQ1sIQ8s", b"GGUF", 3, 1, 1, 1, b"k", 8, 8, b"abcdefgh")
header += struct.pack("<Q1sIQIQ", 1, b"a", 1, 8, 0, 0)
for length in (8, 50, 70):
    path.write_bytes(header[:length])
    print(f"{length} of {len(header)} bytes: want an error, got {load(path)}")
