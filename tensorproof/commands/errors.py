"""Ending a command on a user's mistake."""

import sys
from typing import NoReturn

import typer


def fail(message: str, code: int = 2) -> NoReturn:
    """Exit 1 is a finding, and 2 a wrong call or an unreadable path."""
    from tensorproof.reference.text import printable

    print(f"tensorproof: {printable(message)}", file=sys.stderr)
    raise typer.Exit(code)
