"""The Node example with `serve:` against the same with `exec:`: every case, whole run against whole run.

python tests/scripts/bench_serve.py [OPTION...]

Options go to pytest, such as `-k sweep`. It needs node and npm, and takes minutes. It fails if a verdict
differs, or if serving is not 8 times as fast.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples" / "node"
WANTED_RATIO = 8
# Only a process that stays alive can be checked for leaks.
ONLY_SERVED = {"gguf.lifetime.released", "split.lifetime.released"}


def judge(folder, prefix, options):
    """The outcome of each case, the wall seconds and the processor seconds."""
    adapter, report = folder / f"{prefix}.toml", folder / f"{prefix}.json"
    adapter.write_text((folder / "adapter.toml").read_text().replace('"serve:', f'"{prefix}:'))
    command = [sys.executable, "-m", "pytest", f"--impl={adapter.name}", f"--report={report.name}"]
    start, used = time.perf_counter(), sum(os.times()[:4])
    done = subprocess.run(
        [*command, "--case-timeout=30", *options], cwd=folder, capture_output=True, text=True
    )
    seconds, used = time.perf_counter() - start, sum(os.times()[:4]) - used
    if done.returncode not in (0, 1):
        sys.exit(done.stdout + done.stderr)
    outcomes = {case["id"]: case["outcome"] for case in json.loads(report.read_text())["cases"]}
    print(f"{prefix:<6}{len(outcomes):5} cases {seconds:7.1f} s wall {used:7.1f} s processor", flush=True)
    return outcomes, seconds, used


def main(options):
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(shutil.copytree(EXAMPLE, Path(temporary, "node")))
        subprocess.run(
            ["npm", "install", "--no-audit", "--no-fund"], cwd=folder, capture_output=True, check=True
        )
        served, served_wall, served_used = judge(folder, "serve", options)
        started, started_wall, started_used = judge(folder, "exec", options)
    ratio = started_wall / served_wall
    print(f"{ratio:.1f} times as fast by the clock, {started_used / served_used:.1f} by processor time")
    differing = [case for case in served | started if served.get(case) != started.get(case)]
    for case in differing:
        print(f"{case}: {served.get(case)} served, {started.get(case)} with exec:")
    return ratio < WANTED_RATIO or any(
        case not in ONLY_SERVED or served[case] != "pass" for case in differing
    )


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
