"""Printing what came from a user's files."""

import io
import json
import sys
from collections.abc import Iterable
from typing import Any


def print_lines(lines: Iterable[str]) -> None:
    """Characters that the terminal's encoding lacks are spelled out."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    sys.stdout.writelines(f"{line}\n" for line in lines)
    sys.stdout.flush()


def print_json(value: Any) -> None:
    from tensorproof.generators.export.json_values import portable

    print(json.dumps(portable(value), indent=2, allow_nan=False), flush=True)


def unreadable(error: OSError, path: object) -> str:
    return f"cannot read {error.filename or path}: {error.strerror}"
