"""GGUF files that the format forbids, but whose meaning is plain, load without an error.

Run it in a folder where `npm install hyllama@0.2.2` has been run.

Cases: gguf.key.empty gguf.array.bad-type-empty gguf.align.7 gguf.offset.unaligned*

Prints:
    an empty key: want an error, got 1 keys and 0 tensors
    empty array of type 13: want an error, got 1 keys and 0 tensors
    alignment 7: want an error, got 1 keys and 0 tensors
    offset 4: want an error, got 0 keys and 1 tensors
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
    "an empty key": (0, 1, struct.pack("<Q0sII", 0, b"", 4, 1)),
    "empty array of type 13": (0, 1, struct.pack("<Q1sIIQ", 1, b"k", 9, 13, 0)),
    "alignment 7": (0, 1, struct.pack("<Q17sII", 17, b"general.alignment", 4, 7)),
    "offset 4": (1, 0, struct.pack("<Q1sIQIQ", 1, b"a", 1, 8, 0, 4)),
}
for label, (tensors, keys, rest) in FILES.items():
    data = struct.pack("<4sIQQ", b"GGUF", 3, tensors, keys) + rest + bytes(256)
    print(f"{label}: want an error, got {load(data)}")
