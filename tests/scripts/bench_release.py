"""Times runs against another version's: python bench_release.py OTHER_VENV/bin/python [--only NAME].

Both versions run the cases that both have, in turn, and the medians are compared. The exit code is 1 if
some outcome differs. Use a quiet machine, and install both versions in the same way: whether their bytecode
is cached decides much of a short run.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

RUNS = {
    "st.basic": ("--impl=safetensors", "--case=st.basic"),
    "decode.q4-0": ("--impl=gguf", "--case=decode.q4-0"),
    "decode": ("--impl=reference", "-m", "decode"),
    "gguf": ("--impl=gguf",),
}
# A run of one case is short, so it is noisier and cheaper to repeat.
ONE_CASE_REPEATS = 7


@dataclass
class Version:
    python: str
    folder: Path

    def pytest(self, *arguments):
        # The settings of whoever starts this must not reach either run.
        env = {
            name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "PYTEST_ADDOPTS")
        }
        command = [self.python, "-P", "-m", "pytest", *arguments]
        done = subprocess.run(command, cwd=self.folder, env=env, capture_output=True, text=True)
        if done.returncode not in (0, 1):
            sys.exit(
                f"{self.python} ended with {done.returncode}:\n{done.stdout[-2000:]}{done.stderr[-2000:]}"
            )
        return done.stdout

    def case_ids(self, arguments):
        lines = self.pytest(*arguments, "--collect-only", "-q").splitlines()
        return [line.partition("::")[2] for line in lines if "::" in line]

    def seconds(self, arguments):
        start = time.perf_counter()
        self.pytest(*arguments)
        return time.perf_counter() - start

    def outcomes(self):
        report = json.loads((self.folder / "report.json").read_text())
        return {case["id"]: case["outcome"] for case in report["cases"]}


def compare(name, other, this, options):
    """Prints the run's row, and returns the lines on outcomes that differ."""
    arguments, repeats = [*RUNS[name], "--report=report.json"], options.repeats
    if any(argument.startswith("--case") for argument in arguments):
        for version in (other, this):
            version.pytest(*arguments)
        # As it is typed in an edit-and-retry loop.
        arguments, repeats = RUNS[name], ONE_CASE_REPEATS * repeats
    else:
        ours = set(this.case_ids(RUNS[name]))
        theirs = other.case_ids(RUNS[name])
        common = [case_id for case_id in theirs if case_id in ours and fnmatchcase(case_id, options.cases)]
        if not common:
            sys.exit(f"{name}: no case of both versions matches {options.cases}")
        arguments += ["--case", *common]
    times = [(other.seconds(arguments), this.seconds(arguments)) for _ in range(repeats)]
    before, now = map(statistics.median, zip(*times, strict=True))
    old, new = other.outcomes(), this.outcomes()
    print(f"| `{' '.join(RUNS[name])}` | {len(old):,} | {before:.2f} | {now:.2f} | {now / before:.2f} |")
    return [
        f"{name}: {case_id} was {old.get(case_id)}, and is {new.get(case_id)}"
        for case_id in old | new
        if old.get(case_id) != new.get(case_id)
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", help="that of an environment which holds the other version")
    parser.add_argument("--only", choices=RUNS, nargs="+", default=list(RUNS), help="these runs alone")
    parser.add_argument("--cases", default="*", metavar="GLOB", help="narrows the two long runs")
    parser.add_argument("--repeats", type=int, choices=range(1, 100), default=1, metavar="N")
    options = parser.parse_args()
    if not os.access(options.python, os.X_OK):
        parser.error(f"{options.python} is no program")
    print("| Run | Cases | Other, s | This, s | Ratio |\n|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as theirs, tempfile.TemporaryDirectory() as ours:
        # Resolving the link would leave the environment.
        other = Version(os.path.abspath(options.python), Path(theirs))
        this = Version(sys.executable, Path(ours))
        differences = [line for name in options.only for line in compare(name, other, this, options)]
    print("", *differences or ["All outcomes are equal."], sep="\n")
    return bool(differences)


if __name__ == "__main__":
    sys.exit(main())
