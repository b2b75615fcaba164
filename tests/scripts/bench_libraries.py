"""The CPU benchmarks of the reference and of the common libraries, written to results/benchmarks/.

TENSORPROOF_GGML=FOLDER python tests/scripts/bench_libraries.py [PYTEST OPTION...]
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from tensorproof.reference.storage.atomic import write_atomically

IMPLEMENTATIONS = ("reference", "gguf", "ggml", "safetensors", "safetensors-torch", "torch")
RESULTS = Path(__file__).parents[2] / "results" / "benchmarks"
TENSORPROOF = (sys.executable, "-m", "tensorproof")
# Only the reference fills buffers of half types, so there is nothing to set those against.
# Products take seconds each, so a few stand for all.
_PRODUCTS = "not matmul or q4-0 or q4-k or q8-0 or ct-int4 or ct-unpacked-int8"
OPTIONS = (
    "-m",
    "bench",
    "-k",
    f"not into-f16 and not into-bf16 and ({_PRODUCTS})",
    "--benchmark-max-time=0.5",
    "--benchmark-quiet",
)


def main():
    with tempfile.TemporaryDirectory() as folder:
        reports = [f"{impl}.json" for impl in IMPLEMENTATIONS]
        for impl, report in zip(IMPLEMENTATIONS, reports, strict=True):
            command = [*TENSORPROOF, "check", f"--impl={impl}", f"--report={report}", *OPTIONS, *sys.argv[1:]]
            # Exit 1 is a finding, which belongs in the results.
            if subprocess.run(command, cwd=folder).returncode > 1:
                sys.exit(f"{impl} did not run, so {RESULTS} stays as it was")
        command = [*TENSORPROOF, "report", *reports, f"--compact={RESULTS}"]
        write_atomically(RESULTS / "README.md", subprocess.check_output(command, cwd=folder))


if __name__ == "__main__":
    main()
