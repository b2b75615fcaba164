"""`tensorproof inspect`."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tensorproof.commands.errors import fail
from tensorproof.commands.output import print_json, print_lines

if TYPE_CHECKING:
    from tensorproof.inspection.survey import Survey


def inspect(
    path: Annotated[
        Path, typer.Argument(help="A file of either format, a folder, an index or a split part.")
    ],
    no_tensors: Annotated[bool, typer.Option("--no-tensors", help="Leave out the list of tensors.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with long arrays shortened.")] = False,
    json_array: Annotated[bool, typer.Option("--json-array", help="Print JSON, with whole arrays.")] = False,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print a page, grouped by layer.")] = False,
) -> None:
    """Show a model's tensors, sizes and metadata, or those of each model in a folder."""
    from tensorproof.commands.reading import Reader
    from tensorproof.inspection.contents import contents_of
    from tensorproof.inspection.markdown import markdown_lines
    from tensorproof.inspection.sources import sources_in
    from tensorproof.inspection.terminal import terminal_lines
    from tensorproof.inspection.verdicts import skipped_json
    from tensorproof.inspection.wording import one_line

    if markdown and (as_json or json_array):
        fail("choose one of --markdown and --json")
    reader, sources = Reader(), sources_in(path)
    models, skipped, complaints, is_valid = [], dict(sources.skipped), list[str](), True
    for found in reader.surveys(sources):
        is_valid &= not found.errors
        complaints += _complaints(
            found, is_named=sources.are_several or path not in (found.path, found.path.parent)
        )
        if found.model and found.model.parts:
            models.append(contents_of(found, whole_arrays=json_array, with_tensors=not no_tensors))
        elif found.errors:
            skipped[found.source.entry] = f"it is invalid: {found.errors[0].message}"
    if models and (as_json or json_array):
        extras = {"other_models": models[1:], "skipped": skipped_json(skipped), "unreadable": reader.failures}
        print_json({**models[0], **extras})
    elif models:
        print_lines((markdown_lines if markdown else terminal_lines)(path, models, skipped))
    for complaint in complaints:
        print(f"tensorproof: {one_line(complaint)}", file=sys.stderr)
    if reader.failures:
        raise typer.Exit(2)
    raise typer.Exit(0 if is_valid else 1)


def _complaints(found: "Survey", is_named: bool) -> Iterator[str]:
    from tensorproof.inspection.verdicts import problem_line

    title = found.source.entry if is_named else found.path
    # These warnings bear on which tensors were counted.
    doubts = [problem for problem in found.warnings if problem.rule.startswith("shard.")]
    for kind, problems in (("error", found.errors), ("warning", doubts)):
        start = f"{kind}: {title}" if is_named else kind
        yield from (f"{start}: {problem_line(title, problem)}" for problem in problems)
