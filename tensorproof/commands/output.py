"""What commands print, and where they may write."""

import io
import json
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tensorproof.commands.errors import fail

if TYPE_CHECKING:
    from tensorproof.conformance.session.outputs import Output

Force = Annotated[bool, typer.Option("--force", help="Replace a file that is no earlier output.")]


def check_paths(outputs: Sequence["Output"], inputs: Iterable[Path], force: bool) -> None:
    from tensorproof.conformance.session.outputs import OutputError, check_outputs

    try:
        check_outputs(outputs, inputs, force)
    except OutputError as error:
        fail(str(error))


def print_lines(lines: Iterable[str]) -> None:
    """Characters that the terminal's encoding lacks are spelled out."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    sys.stdout.writelines(f"{line}\n" for line in lines)
    sys.stdout.flush()


def print_json(value: Any) -> None:
    from tensorproof.generators.export.json_values import portable

    text = json.dumps(portable(value), indent=2, allow_nan=False)
    # The same string to a parser of JSON, but no command to GitHub's runner.
    print(text.replace("##[", "##\\u005b"), flush=True)


def unreadable(error: OSError, path: object) -> str:
    return f"cannot read {error.filename or path}: {error.strerror}"
