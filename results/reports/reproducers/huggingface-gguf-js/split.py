"""The parts of a split set are found by name alone, and their split keys are not checked.

Run it in a folder where `npm install @huggingface/gguf@0.4.6` has been run.

Cases: split.total-mismatch split.wrong-number split.count-vs-name split.renamed

Prints:
    2 tensors of a declared 3: want an error, got [ 'a', 'b' ]
    part 2 says it is number 5: want an error, got [ 'a', 'b' ]
    2 parts of a declared 3: want an error, got [ 'a', 'b' ]
    part 1 renamed: want an error, got [ 'a' ]
"""

import struct
import subprocess
import tempfile
from pathlib import Path

SCRIPT = """
import { ggufAllShards } from "@huggingface/gguf";
const file = await ggufAllShards(process.argv[1], { allowLocalFile: true });
console.log(file.shards.flatMap((part) => part.tensorInfos.map((it) => it.name)));
"""


def load(path):
    command = ["node", "--input-type=module", "-e", SCRIPT, path]
    return subprocess.check_output(command, text=True, timeout=60).strip()


def part(name, number, count, total):
    header = struct.pack("<4sIQQQ8sIH", b"GGUF", 3, 1, 3, 8, b"split.no", 2, number)
    header += struct.pack("<Q11sIHQ19sIi", 11, b"split.count", 2, count, 19, b"split.tensors.count", 5, total)
    return (header + struct.pack("<Q1sIQIQ", 1, name, 1, 8, 0, 0)).ljust(192, b"\0")


SETS = {
    "2 tensors of a declared 3": [part(b"a", 0, 2, 3), part(b"b", 1, 2, 3)],
    "part 2 says it is number 5": [part(b"a", 0, 2, 2), part(b"b", 5, 2, 2)],
    "2 parts of a declared 3": [part(b"a", 0, 3, 2), part(b"b", 1, 3, 2)],
}
folder = tempfile.TemporaryDirectory()
for stem, (label, parts) in enumerate(SETS.items()):
    paths = [Path(folder.name, f"{stem}-0000{number}-of-00002.gguf") for number in (1, 2)]
    for path, data in zip(paths, parts, strict=True):
        path.write_bytes(data)
    print(f"{label}: want an error, got {load(paths[0])}")
print(f"part 1 renamed: want an error, got {load(paths[0].rename(paths[0].with_stem('model')))}")
