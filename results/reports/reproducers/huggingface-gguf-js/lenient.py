"""GGUF files that the format forbids, but whose meaning is plain, load without an error.

Run it in a folder where `npm install @huggingface/gguf@0.4.6` has been run.

Cases: gguf.key.empty gguf.align.7 gguf.offset.unaligned*

Prints:
    an empty key: want an error, got 1 keys and 0 tensors
    alignment 7: want an error, got 1 keys and 0 tensors
    offset 4: want an error, got 0 keys and 1 tensors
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


# The counts of tensors and of keys, and what follows them.
FILES = {
    "an empty key": (0, 1, struct.pack("<Q0sII", 0, b"", 4, 1)),
    "alignment 7": (0, 1, struct.pack("<Q17sII", 17, b"general.alignment", 4, 7)),
    "offset 4": (1, 0, struct.pack("<Q1sIQIQ", 1, b"a", 1, 8, 0, 4)),
}
for label, (tensors, keys, rest) in FILES.items():
    path.write_bytes(struct.pack("<4sIQQ", b"GGUF", 3, tensors, keys) + rest + bytes(256))
    print(f"{label}: want an error, got {load(path)}")
