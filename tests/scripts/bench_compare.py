"""How often `compare` catches a planted slowdown of 20%, and how often it cries wolf, on the real clock.

python tests/scripts/bench_compare.py [RUNS [PYTEST OPTION...]]
"""

import os
import subprocess
import sys
import tempfile
from itertools import permutations, product
from pathlib import Path

from tensorproof.scoreboard.changes import compare_reports
from tensorproof.scoreboard.reader import read_report

CASES = [f"bench.decode.{dtype}" for dtype in ("f16", "q8-0", "q4-k", "q6-k")]
# The runs before the newest, in a history.
EARLIER = 9
ADAPTER = Path(__file__).resolve().parents[1] / "subjects" / "slowed.py"


def run(share):
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "pytest", f"--impl={ADAPTER}", "--report=r.json", "--case", *CASES]
        subprocess.check_output(
            [*command, *sys.argv[2:]], cwd=folder, env=os.environ | {"SLOWED_BY": str(share)}
        )
        return read_report(Path(folder, "r.json"))


def summary(groups, noun):
    changes = [compare_reports(group, threshold=0.1) for group in groups]
    slower, timed = sum(len(it.slower) for it in changes), sum(it.timings for it in changes)
    failed = sum(it.regressed for it in changes)
    return f"exit 1 for {failed} of {len(changes)} {noun} ({slower} of {timed} timings)"


def main():
    runs = [(run(0), run(0.2)) for _ in range(int(sys.argv[1]) if sys.argv[1:] else 20)]
    plain, slowed = zip(*runs, strict=True)
    print("The same code:", summary(permutations(plain, 2), "pairs of runs"))
    print("20% slower:   ", summary(product(plain, slowed), "pairs of runs"))
    pasts = {last: plain[last - EARLIER : last] for last in range(EARLIER, len(runs))}
    for title, newest in (("The same code:", plain), ("20% slower:   ", slowed)):
        print(title, summary(([*past, newest[last]] for last, past in pasts.items()), "histories"))


if __name__ == "__main__":
    main()
