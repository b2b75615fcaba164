"""The GGUF version is not checked.

The caller can find it in the metadata. Run it in a folder where `npm install hyllama@0.2.2` has been run.

Cases: gguf.version.0 gguf.version.4 gguf.version.high-bits gguf.endian.mixed

Prints:
    version 0x0: want an error, got 1 tensors
    version 0x4: want an error, got 1 tensors
    version 0x10003: want an error, got 1 tensors
    version 0x3000000: want an error, got 1 tensors
"""

import struct
import subprocess

SCRIPT = """
import { readFileSync } from "node:fs";
import { ggufMetadata } from "hyllama";
const { metadata, tensorInfos } = ggufMetadata(new Uint8Array(readFileSync(0)).buffer);
console.log(`${tensorInfos.length} tensors`);
"""


def load(data):
    command = ["node", "--input-type=module", "-e", SCRIPT]
    return subprocess.check_output(command, input=data, timeout=60).decode().strip()


for version in (0, 4, 0x10003, 0x3000000):
    data = struct.pack("<4sIQQQ1sIQIQ", b"GGUF", version, 1, 0, 1, b"a", 1, 8, 0, 0).ljust(96, b"\0")
    print(f"version {version:#x}: want an error, got {load(data)}")
