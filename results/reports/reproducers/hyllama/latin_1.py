"""UTF-8 is read as Latin-1, so every token, key and tensor name outside ASCII is garbled.

Run it in a folder where `npm install hyllama@0.2.2` has been run.

Cases: gguf.string.utf8 gguf.string.bom gguf.array.strings gguf.array.long/vocabulary gguf.key.non-ascii
Cases: gguf.name.utf8 gguf.property.valid gguf.property.damaged

Prints:
    want [288, 116, 104, 101], got [196, 160, 116, 104, 101]
"""

import struct
import subprocess

SCRIPT = """
import { readFileSync } from "node:fs";
import { ggufMetadata } from "hyllama";
const { metadata, tensorInfos } = ggufMetadata(new Uint8Array(readFileSync(0)).buffer);
console.log(metadata.k);
"""


def load(data):
    command = ["node", "--input-type=module", "-e", SCRIPT]
    return subprocess.check_output(command, input=data, timeout=60).decode().strip()


# Byte-level tokenizers write a leading space as U+0120.
token = "\u0120the"
data = token.encode()
got = load(struct.pack("<4sIQQQ1sIQ", b"GGUF", 3, 0, 1, 1, b"k", 8, len(data)) + data)
print(f"want {[ord(letter) for letter in token]}, got {[ord(letter) for letter in got]}")
