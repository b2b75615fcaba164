"""`--file` with gguf-py as the subject, against gguf-py's own time to read and decode the same model.

python tests/scripts/bench_file.py [DTYPE [SIZE]]

The model is generated, by default as Q4_K of 1 GB. Both sides are whole processes. Not for Windows.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

# gguf-py's share: nothing is compared, and no result is kept.
DECODE = """
import sys, gguf
for tensor in gguf.GGUFReader(sys.argv[1]).tensors:
    gguf.quants.dequantize(tensor.data, tensor.tensor_type)
"""
ROUNDS = 2


def measure(arguments, folder):
    """Wall seconds, and processor seconds with those of all children."""
    start = time.perf_counter()
    child = subprocess.Popen([sys.executable, *arguments], cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"this failed: python {' '.join(arguments)}")
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime


def main(dtype="Q4_K", size="1GB"):
    sides = {
        "gguf-py": ["-c", DECODE, "model.gguf"],
        "--file": ["-m", "pytest", "--impl=gguf", "--file=model.gguf", "--report=report.json"],
    }
    with tempfile.TemporaryDirectory() as folder:
        generate = ["generate", "model", "model.gguf", f"--dtype={dtype}", f"--size={size}"]
        measure(["-m", "tensorproof", *generate], folder)
        print(f"{dtype}, {Path(folder, 'model.gguf').stat().st_size:,} bytes", flush=True)
        # In turns, so that a busy moment of the machine falls on both.
        rounds = [[measure(arguments, folder) for arguments in sides.values()] for _ in range(ROUNDS)]
        for case in json.loads(Path(folder, "report.json").read_text())["cases"]:
            print(f"{case['id']}: {case['outcome']}, {case['detail']}")
    theirs, ours = (min(runs) for runs in zip(*rounds, strict=True))
    for label, figures in zip(sides, (theirs, ours), strict=True):
        print("{:<10}{:7.2f} s wall {:7.2f} s processor".format(label, *figures))
    print(f"--file takes {ours[0] / theirs[0]:.2f} times as long")


if __name__ == "__main__":
    main(*sys.argv[1:])
