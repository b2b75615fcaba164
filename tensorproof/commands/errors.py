"""Ending a command early: on a user's mistake, or on a signal."""

import signal
import sys
from typing import NoReturn

import typer


def fail(message: str, code: int = 2) -> NoReturn:
    """Exit 1 is a finding, and 2 a wrong call or an unreadable path."""
    from tensorproof.reference.text import printable

    print(f"tensorproof: {printable(message)}", file=sys.stderr)
    raise typer.Exit(code)


def unwind_on_signals() -> None:
    """End as on Ctrl-C, so that unfinished output is removed."""
    for name in ("SIGTERM", "SIGHUP"):
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) is signal.SIG_DFL:
            signal.signal(getattr(signal, name), lambda number, _: sys.exit(128 + number))
