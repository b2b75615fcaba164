"""Add a night's report to a history, draw the history, and judge the night against it.

The page and its Markdown are written beside the report. The exit code is that of `tensorproof compare`.
"""

import argparse
import subprocess
import sys
import tempfile
from datetime import UTC, datetime
from pathlib import Path

# As many nights as GitHub keeps an artifact.
KEPT = 90
# It names the first report that later nights are held to.
BASELINE = "baseline.txt"
TENSORPROOF = [sys.executable, "-m", "tensorproof"]


def add(report: Path, history: Path) -> Path:
    """Keep a compact copy, under a name that sorts by time."""
    night = history / f"{datetime.now(UTC):%Y-%m-%dT%H%M%S.%f}.json"
    history.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=history) as folder:
        subprocess.run(
            [*TENSORPROOF, "report", report, "--compact", folder], stdout=subprocess.DEVNULL, check=True
        )
        Path(folder, report.name).rename(night)
    return night


def draw(nights: list[Path], folder: Path) -> None:
    markdown = subprocess.check_output(
        [*TENSORPROOF, "report", *nights, "--html", folder / "scoreboard.html"]
    )
    (folder / "scoreboard.md").write_bytes(markdown)


def judge(nights: list[Path]) -> int:
    if len(nights) < 2:
        print("This night is the baseline, so nothing is compared.")
        return 0
    return subprocess.run([*TENSORPROOF, "compare", *nights]).returncode


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("report", type=Path)
    parser.add_argument("history", type=Path, help="a folder that holds nothing else")
    parser.add_argument("--accept", action="store_true", help="hold later nights to this one, and no earlier")
    options = parser.parse_args()
    if options.history.is_file():
        parser.error(f"{options.history} is a file, not a folder")
    night, baseline = add(options.report, options.history), options.history / BASELINE
    if options.accept:
        baseline.write_text(night.name)
    nights = sorted(options.history.glob("????-??-??T*.json"))
    for old in nights[:-KEPT]:
        old.unlink()
    nights = nights[-KEPT:]
    first = baseline.read_text().strip() if baseline.exists() else ""
    code = judge([path for path in nights if path.name >= first])
    draw(nights, options.report.parent)
    return code


if __name__ == "__main__":
    try:
        sys.exit(main())
    except subprocess.CalledProcessError as error:
        # The command has said why.
        sys.exit(error.returncode)
