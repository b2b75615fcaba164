"""A string loses a leading U+FEFF, and is cut where the first 2,000,000 bytes of the file end.

Run it in a folder where `npm install @huggingface/gguf@0.4.6` has been run.

Cases: gguf.string.bom gguf.string.large

Prints:
    U+FEFF and 4 letters: want 5 characters, got 4
    3 MiB: want 3145728 characters, got 1999955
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


for label, text in {"U+FEFF and 4 letters": "\ufefftext", "3 MiB": "x" * 3 * 2**20}.items():
    data = text.encode()
    path.write_bytes(struct.pack("<4sIQQQ1sIQ", b"GGUF", 3, 0, 1, 1, b"k", 8, len(data)) + data)
    print(f"{label}: want {len(text)} characters, got {load(path)}")
