"""`tensorproof validate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tensorproof.commands.output import print_json, print_lines

if TYPE_CHECKING:
    from tensorproof.inspection.survey import Survey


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

    A folder stands for every model in it, at any depth.
    Exits 1 if a model has an error, and 2 if a path cannot be read. Warnings alone exit 0.
    """
    from tensorproof.commands.reading import Reader
    from tensorproof.inspection.sources import sources_in
    from tensorproof.inspection.verdicts import (
        SCHEMA,
        closing_lines,
        skipped_json,
        verdict_json,
        verdict_lines,
    )

    reader, verdicts, skipped = Reader(), list[dict[str, Any]](), []
    for path in paths:
        sources, earlier, failed = sources_in(path), len(verdicts), len(reader.failures)
        for found in reader.surveys(sources):
            try:
                if data:
                    _scan(found)
            except OSError as error:
                reader.give_up(found.path, error)
                continue
            verdicts.append(verdict_json(found))
            if not as_json:
                print_lines(verdict_lines(found, found.source.entry if sources.are_several else found.path))
        skipped += skipped_json(sources.skipped)
        if not as_json:
            print_lines(closing_lines(path, sources, verdicts[earlier:], len(reader.failures) - failed))
    failures = reader.failures
    is_valid = not failures and all(verdict["valid"] for verdict in verdicts)
    if as_json:
        print_json(
            {
                "schema": SCHEMA,
                "valid": is_valid,
                "models": verdicts,
                "unreadable": failures,
                "skipped": skipped,
            }
        )
    raise typer.Exit(2 if failures else 0 if is_valid else 1)


def _scan(found: "Survey") -> None:
    from tensorproof.conformance.core.progress import progress_bar
    from tensorproof.inspection.scan import scan_data

    parts = found.model.parts if found.model else ()
    with progress_bar(
        "Scanning", sum(len(it.data) for part in parts for it in part.reading.tensors.values())
    ) as advance:
        scan_data(found, advance)
