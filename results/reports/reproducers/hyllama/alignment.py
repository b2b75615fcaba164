"""An alignment that is 0, or is no number, is accepted.

The library does not use the alignment, but its caller needs it to find the data. Run it in a folder where
`npm install hyllama@0.2.2` has been run.

Cases: gguf.align.0 gguf.align.string gguf.align.array

Prints:
    alignment 0: want an error, got 1 keys and 0 tensors
    alignment as a string: want an error, got 1 keys and 0 tensors
    alignment as an array: want an error, got 1 keys and 0 tensors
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
    "alignment 0": (0, 1, struct.pack("<Q17sII", 17, b"general.alignment", 4, 0)),
    "alignment as a string": (0, 1, struct.pack("<Q17sIQ2s", 17, b"general.alignment", 8, 2, b"32")),
    "alignment as an array": (0, 1, struct.pack("<Q17sIIQII", 17, b"general.alignment", 9, 4, 2, 32, 32)),
}
for label, (tensors, keys, rest) in FILES.items():
    data = struct.pack("<4sIQQ", b"GGUF", 3, tensors, keys) + rest + bytes(256)
    print(f"{label}: want an error, got {load(data)}")
