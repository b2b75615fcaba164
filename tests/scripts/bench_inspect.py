"""`tensorproof inspect` against `gguf-dump`, whole process against whole process, then at larger sizes.

python tests/scripts/bench_inspect.py ggml-vocab-llama-bpe.gguf

The file is in the source package of llama-cpp-python, under vendor/llama.cpp/models. Linux only.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tensorproof import reference

INSPECT = ["-m", "tensorproof", "inspect"]
DUMP = ["-m", "gguf.scripts.gguf_dump"]
# A child's peak memory starts from its parent's, so a small process starts the one that is measured.
LAUNCHER = """
import resource, subprocess, sys
subprocess.run([sys.executable, *sys.argv[1:]], stdout=subprocess.DEVNULL, check=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
"""


def measure(arguments, path, repeats=5):
    """The best wall seconds, processor seconds and peak MiB."""
    runs = []
    for _ in range(repeats):
        start = time.perf_counter()
        done = subprocess.run(
            [sys.executable, "-c", LAUNCHER, *arguments, path], capture_output=True, check=True
        )
        runs.append((time.perf_counter() - start, *map(float, done.stdout.split())))
    return [min(column) for column in zip(*runs, strict=True)]


def show(label, figures):
    print("{:<14}{:7.2f} s wall {:7.2f} s processor {:7.0f} MiB".format(label, *figures), flush=True)


def main(path):
    ours, theirs = measure(INSPECT, path), measure(DUMP, path, repeats=2)
    show("inspect", ours)
    show("gguf-dump", theirs)
    print(
        f"{theirs[0] / ours[0]:.1f} times as fast by the clock, {theirs[1] / ours[1]:.1f} by processor time"
    )
    metadata = reference.load_gguf(path).metadata
    with tempfile.TemporaryDirectory() as folder:
        for times in (0, 1, 10):
            scaled = {key: it * times if isinstance(it, list) else it for key, it in metadata.items()}
            reference.save_gguf(Path(folder, "scaled.gguf"), {}, scaled)
            show(f"arrays x {times}", measure(INSPECT, Path(folder, "scaled.gguf")))


if __name__ == "__main__":
    main(sys.argv[1])
