"""With an alignment that is no power of two, or is 2^31, the data's offset is wrong, and there is no error.

Run it in a folder where `npm install @huggingface/gguf@0.4.6` has been run.

Cases: gguf.align.24 gguf.align.beyond-file

Prints:
    alignment 24: want the data at 120 or an error, got 104
    alignment 2147483648: want the data at 2147483648 or an error, got -2147483648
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
console.log(String(file.tensorDataOffset));
"""


def load(path):
    command = ["node", "--input-type=module", "-e", SCRIPT, path]
    return subprocess.check_output(command, text=True, timeout=60).strip()


for alignment in (24, 2**31):
    header = struct.pack("<4sIQQQ17sII", b"GGUF", 3, 1, 1, 17, b"general.alignment", 4, alignment)
    header += struct.pack("<Q9sIQIQ", 9, b"my.weight", 1, 6, 0, 0)
    path.write_bytes(header.ljust(144, b"\0"))
    start = len(header) + -len(header) % alignment
    print(f"alignment {alignment}: want the data at {start} or an error, got {load(path)}")
