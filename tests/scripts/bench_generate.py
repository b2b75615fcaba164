"""The peak memory of `tensorproof generate model`, and the size of the default and the full corpus.

python tests/scripts/bench_generate.py

It takes minutes, and 4 GB under TMPDIR. Linux only.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

RUNS = (
    "model --size 2M --dtype BF16",
    "model --size 1B --dtype BF16",
    "model --size 200M --scheme awq-int4",
    "corpus",
    "corpus --full",
)


def measure(words: list[str]) -> tuple[int, int]:
    """The largest resident set and the sum of the files' sizes, in bytes."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "tensorproof", "generate", *words, "out"]
        child = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(child.pid, 0)
        if status:
            sys.exit(f"this failed: {' '.join(command)}")
        files = (path for path in Path(folder).rglob("*") if path.is_file() and not path.is_symlink())
        return 1024 * usage.ru_maxrss, sum(path.stat().st_size for path in files)


if __name__ == "__main__":
    for run in RUNS:
        peak, size = measure(run.split())
        print(f"{run:38}{peak / 2**20:6.0f} MiB at the peak {size / 1e6:10,.1f} MB written", flush=True)
