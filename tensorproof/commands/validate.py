"""`tensorproof validate`."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tensorproof.commands.output import print_json, print_lines, unreadable

if TYPE_CHECKING:
    from tensorproof.conformance.files.survey import Survey


def validate(
    paths: Annotated[
        list[Path], typer.Argument(help="Files of either format, folders, indices or split parts.")
    ],
    data: Annotated[
        bool, typer.Option("--data", help="Also scan for NaN and infinite values and scales.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Give each broken rule with its byte offset, and warn of what only some loaders accept.

    Exits 1 if a model has an error, and 2 if a path cannot be read. Warnings alone exit 0.
    """
    from tensorproof.conformance.files.verdicts import SCHEMA, verdict_json, verdict_lines

    verdicts, failures = [], list[dict[str, str]]()
    for found in _surveys(paths, failures):
        try:
            if data:
                _scan(found)
        except OSError as error:
            _give_up(found.path, error, failures)
            continue
        verdicts.append(verdict_json(found))
        if not as_json:
            print_lines(verdict_lines(found))
    is_valid = not failures and all(it["valid"] for it in verdicts)
    if as_json:
        print_json({"schema": SCHEMA, "valid": is_valid, "models": verdicts, "unreadable": failures})
    raise typer.Exit(2 if failures else 0 if is_valid else 1)


def _surveys(paths: list[Path], failures: list[dict[str, str]]) -> Iterator["Survey"]:
    """A glob names every part of a split set, which is still checked only once."""
    from tensorproof.conformance.files.survey import models_in, survey

    joined: set[Path] = set()
    for given in paths:
        try:
            models = models_in(given)
        except OSError as error:
            _give_up(given, error, failures)
            continue
        for path in (it for it in models if it not in joined):
            try:
                found = survey(path)
            except OSError as error:
                _give_up(path, error, failures)
                continue
            if found.model and found.model.format == "gguf":
                joined.update(part.path for part in found.model.parts if part.path != path)
            yield found


def _give_up(path: Path, error: OSError, failures: list[dict[str, str]]) -> None:
    from tensorproof.conformance.files.wording import one_line

    failures.append({"path": str(path), "message": unreadable(error, path)})
    print(f"tensorproof: {one_line(unreadable(error, path))}", file=sys.stderr)


def _scan(found: "Survey") -> None:
    from tensorproof.conformance.files.scan import scan_data
    from tensorproof.conformance.progress import progress_bar

    parts = found.model.parts if found.model else ()
    with progress_bar(
        "Scanning", sum(len(it.data) for part in parts for it in part.reading.tensors.values())
    ) as advance:
        scan_data(found, advance)
