"""`tensorproof inspect`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tensorproof.commands.errors import fail
from tensorproof.commands.output import print_json, print_lines, unreadable

if TYPE_CHECKING:
    from tensorproof.conformance.files.survey import Survey


def inspect(
    path: Annotated[
        Path, typer.Argument(help="A file of either format, a folder, an index or a split part.")
    ],
    no_tensors: Annotated[bool, typer.Option("--no-tensors", help="Leave out the list of tensors.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with long arrays shortened.")] = False,
    json_array: Annotated[bool, typer.Option("--json-array", help="Print JSON, with whole arrays.")] = False,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print a page, grouped by layer.")] = False,
) -> None:
    """Show a model's tensors, sizes and metadata. Only headers are read."""
    from tensorproof.conformance.files.contents import contents_of
    from tensorproof.conformance.files.markdown import markdown_lines
    from tensorproof.conformance.files.terminal import terminal_lines
    from tensorproof.conformance.files.verdicts import problem_line

    if markdown and (as_json or json_array):
        fail("choose one of --markdown and --json")
    found = _survey(path)
    if found.model and found.model.parts:
        contents = contents_of(found, whole_arrays=json_array)
        if no_tensors:
            del contents["tensors"]
        if as_json or json_array:
            print_json(contents)
        else:
            print_lines((markdown_lines if markdown else terminal_lines)(contents))
    # These warnings bear on which tensors were counted.
    doubts = [problem for problem in found.warnings if problem.rule.startswith("shard.")]
    for kind, problems in (("error", found.errors), ("warning", doubts)):
        for problem in problems:
            print(f"tensorproof: {kind}: {problem_line(found, problem)}", file=sys.stderr)
    raise typer.Exit(1 if found.errors else 0)


def _survey(path: Path) -> "Survey":
    from tensorproof.conformance.files.survey import models_in, survey
    from tensorproof.reference.text import brief

    try:
        first, *others = models_in(path)
        if others and first != path:
            fail(f"{path} holds several models; name one of {brief([it.name for it in (first, *others)])}")
        return survey(first)
    except OSError as error:
        fail(unreadable(error, path))
