"""`tensorproof report`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from tensorproof.commands.errors import fail, unwind_on_signals
from tensorproof.commands.output import Force, check_paths


def report(
    reports: Annotated[
        list[Path], typer.Argument(metavar="REPORT...", help="Files from --report or --benchmark-json.")
    ],
    html: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write one self-contained page.")
    ] = None,
    compact: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Also write a compact copy of each report there.")
    ] = None,
    side_by_side: Annotated[
        bool, typer.Option("--side-by-side", help="Do not take runs of one subject for its history.")
    ] = False,
    force: Force = False,
) -> None:
    """Print the scoreboard of these reports as Markdown, with the history of runs of one subject."""
    from tensorproof.conformance.session.outputs import Output, is_compact_report, is_page
    from tensorproof.scoreboard.board import Board
    from tensorproof.scoreboard.compact import compact_report
    from tensorproof.scoreboard.markdown import render_markdown
    from tensorproof.scoreboard.page import render_page
    from tensorproof.scoreboard.reader import ReportError, load_report, parse_report

    unwind_on_signals()
    copies = {path: compact / path.name for path in reports} if compact else {}
    wanted = [Output("--compact", copy, is_compact_report) for copy in copies.values()]
    check_paths([*wanted, *([Output("--html", html, is_page)] if html else [])], reports, force)
    parsed, outputs = [], []
    try:
        for path in dict.fromkeys(reports):
            document = load_report(path)
            parsed.append(parse_report(path, document))
            if path in copies:
                outputs.append((copies[path], compact_report(parsed[-1], document)))
    except ReportError as error:
        fail(str(error))
    board = Board(parsed, side_by_side)
    outputs += [(html, render_page(board))] if html else []
    _write(outputs)
    for warning in board.warnings:
        print(f"warning: {warning}", file=sys.stderr)
    sys.stdout.buffer.write(render_markdown(board).encode())


def _write(outputs: list[tuple[Path, bytes]]) -> None:
    from tensorproof.reference.storage.atomic import write_atomically

    for path, data in outputs:
        try:
            write_atomically(path, data)
        except OSError as error:
            fail(f"cannot write {path}: {error.strerror}")
