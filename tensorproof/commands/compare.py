"""`tensorproof compare`."""

import math
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tensorproof.commands.errors import fail
from tensorproof.commands.output import print_lines

if TYPE_CHECKING:
    from tensorproof.scoreboard.records import Report


def compare(
    reports: Annotated[
        list[Path],
        typer.Argument(
            metavar="OLD... NEW", help="Two or more files from --report or --benchmark-json, oldest first."
        ),
    ],
    threshold: Annotated[
        str, typer.Option(metavar="PERCENT", help="How much longer a benchmark may take.")
    ] = "10",
) -> None:
    """Exit 1 if NEW has a new failure, has lost what worked, or is clearly slower or worse than before."""
    from tensorproof.reference.text import printable
    from tensorproof.scoreboard.changes import compare_reports, warnings_about
    from tensorproof.scoreboard.reader import ReportError, read_report

    share = _share(threshold)
    if len(reports) < 2:
        fail("compare takes two or more reports, oldest first; got one")
    try:
        runs = list(map(read_report, reports))
    except ReportError as error:
        fail(str(error))
    _refuse_order_of_glob(runs)
    for warning in dict.fromkeys(warnings_about(runs)):
        print(f"warning: {printable(warning)}", file=sys.stderr)
    changes = compare_reports(runs, share)
    print_lines(changes.lines())
    if changes.regressed:
        raise typer.Exit(1)
    if not changes.cases:
        fail("no case was checked in both the newest run and an earlier one, so nothing was compared")


def _refuse_order_of_glob(runs: list["Report"]) -> None:
    """A shell puts night-10 before night-9, and the newest run would go unjudged."""
    names = [str(run.path) for run in runs]
    highest = max(runs, key=lambda run: [int(digits) for digits in re.findall("[0-9]+", str(run.path))])
    last = runs[-1]
    is_shorter = len(str(last.path)) < len(str(highest.path))
    if len(runs) > 2 and is_shorter and names == sorted(names) and highest.is_later_than(last):
        fail(f"{highest.path} is later than {last.path}, but the newest report must come last")


def _share(percent: str) -> float:
    try:
        number = float(percent.removesuffix("%"))
    except ValueError:
        number = math.nan
    if not 0 <= number < math.inf:
        fail(f"--threshold takes a percentage from 0 up, such as 10; got {percent!r}")
    return number / 100
