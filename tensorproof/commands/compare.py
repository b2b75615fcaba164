"""`tensorproof compare`."""

import math
import sys
from pathlib import Path
from typing import Annotated

import typer

from tensorproof.commands.errors import fail
from tensorproof.commands.output import print_lines


def compare(
    old: Annotated[Path, typer.Argument(help="The earlier run: a file from --report or --benchmark-json.")],
    new: Annotated[Path, typer.Argument(help="The later run.")],
    threshold: Annotated[
        str, typer.Option(metavar="PERCENT", help="How much longer a benchmark may take.")
    ] = "10",
) -> None:
    """Exit 1 if NEW has a new failure, has lost what worked, or is clearly slower or worse in quality."""
    from tensorproof.reference.text import printable
    from tensorproof.scoreboard.changes import compare_reports, warnings_about
    from tensorproof.scoreboard.reader import ReportError, read_report

    share = _share(threshold)
    try:
        before, after = read_report(old), read_report(new)
    except ReportError as error:
        fail(str(error))
    for warning in warnings_about(before, after):
        print(f"warning: {printable(warning)}", file=sys.stderr)
    changes = compare_reports(before, after, share)
    print_lines(changes.lines())
    if changes.regressed:
        raise typer.Exit(1)
    if not changes.cases:
        fail("no case was checked in both runs, so nothing was compared")


def _share(percent: str) -> float:
    try:
        number = float(percent.removesuffix("%"))
    except ValueError:
        number = math.nan
    if not 0 <= number < math.inf:
        fail(f"--threshold takes a percentage from 0 up, such as 10; got {percent!r}")
    return number / 100
