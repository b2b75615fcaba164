"""A string loses a leading U+FEFF.

Run it in a folder where `npm install @huggingface/gguf@0.4.6` has been run.

Cases: gguf.string.bom

Prints:
    want 5 characters, got 4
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
console.log(file.metadata.k.length);
"""


def load(path):
    command = ["node", "--input-type=module", "-e", SCRIPT, path]
    return subprocess.check_output(command, text=True, timeout=60).strip()


text = "\ufefftext"
data = text.encode()
path.write_bytes(struct.pack("<4sIQQQ1sIQ", b"GGUF", 3, 0, 1, 1, b"k", 8, len(data)) + data)
print(f"want {len(text)} characters, got {load(path)}")
