"""Invalid GGUF files load without an error.

Run it in a folder where `npm install @huggingface/gguf@0.4.6` has been run.

Cases: gguf.key.duplicate* gguf.name.duplicate* gguf.align.string gguf.block.spans-rows* gguf.block.partial
Cases: gguf.block.scalar

Prints:
    one key twice: want an error, got 1 keys and 0 tensors
    one name twice: want an error, got 0 keys and 2 tensors
    alignment as a string: want an error, got 1 keys and 0 tensors
    Q8_0 rows of 16: want an error, got 0 keys and 1 tensors
    a Q8_0 row of 33: want an error, got 0 keys and 1 tensors
    a Q8_0 scalar: want an error, got 0 keys and 1 tensors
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
    "one key twice": (0, 2, 2 * struct.pack("<Q1sII", 1, b"k", 4, 1)),
    "one name twice": (
        2,
        0,
        struct.pack("<Q1sIQIQ", 1, b"a", 1, 8, 0, 0) + struct.pack("<Q1sIQIQ", 1, b"a", 1, 4, 0, 32),
    ),
    "alignment as a string": (0, 1, struct.pack("<Q17sIQ2s", 17, b"general.alignment", 8, 2, b"32")),
    "Q8_0 rows of 16": (1, 0, struct.pack("<Q1sIQQIQ", 1, b"a", 2, 16, 2, 8, 0)),
    "a Q8_0 row of 33": (1, 0, struct.pack("<Q1sIQIQ", 1, b"a", 1, 33, 8, 0)),
    "a Q8_0 scalar": (1, 0, struct.pack("<Q1sIIQ", 1, b"a", 0, 8, 0)),
}
for label, (tensors, keys, rest) in FILES.items():
    path.write_bytes(struct.pack("<4sIQQ", b"GGUF", 3, tensors, keys) + rest + bytes(256))
    print(f"{label}: want an error, got {load(path)}")
