"""What the suite and its worker cost, against a pytest run that imports the same library and does nothing.

python tests/scripts/bench_isolation.py

Both are whole processes with as many cases, and take turns. It needs torch. Use a quiet machine.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SUITE = ("--impl=safetensors-torch", "-m", "safetensors")
EMPTY = """
import pytest, safetensors.torch

@pytest.mark.parametrize("number", range({count}))
def test_nothing(number):
    pass
"""
ROUNDS = 3


def seconds(folder: str, *arguments: str) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, "-m", "pytest", *arguments], cwd=folder, capture_output=True, check=True)
    return time.perf_counter() - start


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        # This first run also warms the caches.
        seconds(folder, *SUITE, "--report=report.json")
        count = len(json.loads(Path(folder, "report.json").read_text())["cases"])
        Path(folder, "test_empty.py").write_text(EMPTY.format(count=count))
        rounds = [(seconds(folder, *SUITE), seconds(folder, "test_empty.py")) for _ in range(ROUNDS)]
    suite, empty = map(statistics.median, zip(*rounds, strict=True))
    print(f"{count} cases: {suite:.1f} s against {empty:.1f} s, a ratio of {suite / empty:.1f}")


if __name__ == "__main__":
    main()
