"""An alignment that is a string is accepted.

Run it in a folder where `npm install @huggingface/gguf@0.4.6` has been run.

Cases: gguf.align.string

Prints:
    alignment as a string: want an error, got 1 keys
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
console.log(`${Object.keys(file.metadata).length - 3} keys`);
"""


def load(path):
    command = ["node", "--input-type=module", "-e", SCRIPT, path]
    return subprocess.check_output(command, text=True, timeout=60).strip()


# The count of keys, and what follows them.
FILES = {
    "alignment as a string": (1, struct.pack("<Q17sIQ2s", 17, b"general.alignment", 8, 2, b"32")),
}
for label, (keys, rest) in FILES.items():
    path.write_bytes(struct.pack("<4sIQQ", b"GGUF", 3, 0, keys) + rest + bytes(256))
    print(f"{label}: want an error, got {load(path)}")
