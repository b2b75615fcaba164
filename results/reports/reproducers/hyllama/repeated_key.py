"""A GGUF file that has a key twice loads, with one of the two values.

Run it in a folder where `npm install hyllama@0.2.2` has been run.

Cases: gguf.key.duplicate*

Prints:
    one key twice: want an error, got 1 keys and 0 tensors
"""

import struct
import subprocess

SCRIPT = """
import { readFileSync } from "node:fs";
import { ggufMetadata } from "hyllama";
const { metadata, tensorInfos } = ggufMetadata(new Uint8Array(readFileSync(0)).buffer);
console.log(`${Object.keys(metadata).length - 2} keys and ${tensorInfos.length} tensors`);
"""


def load(data):
    command = ["node", "--input-type=module", "-e", SCRIPT]
    return subprocess.check_output(command, input=data, timeout=60).decode().strip()


# The counts of tensors and of keys, and what follows them.
FILES = {
    "one key twice": (0, 2, 2 * struct.pack("<Q1sII", 1, b"k", 4, 1)),
}
for label, (tensors, keys, rest) in FILES.items():
    data = struct.pack("<4sIQQ", b"GGUF", 3, tensors, keys) + rest + bytes(256)
    print(f"{label}: want an error, got {load(data)}")
