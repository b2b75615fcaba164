"""The command line. Exit 0 is success, 1 a finding, and 2 a wrong call, an unreadable path or a full disk."""

import os
import sys
from importlib import metadata
from typing import Annotated, NoReturn

import typer

from tensorproof import __version__
from tensorproof.commands import compare, dequantize, generate, init, inspect, report, validate
from tensorproof.commands.errors import fail

# Each command imports what it needs, so that none pays for pytest or NumPy without using them.
app = typer.Typer(
    no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None
)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(__version__)
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """A conformance suite for model-weight code."""


@app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def check(context: typer.Context) -> None:
    """Judge an implementation, as pytest --impl=NAME does.

    Takes --impl=NAME, --case ID, --file PATH, --pedantic, --report FILE, --force, --known-failures FILE,
    --update-known-failures, --case-timeout SECONDS, --no-isolate and pytest's own options, such as -m,
    -k, -n and --pdb.
    """
    from tensorproof.conformance.runner.launch import run_suite

    ending = run_suite(context.args, command="tensorproof check")
    raise typer.Exit(128 + ending.signal if ending.signal else min(ending.code, 2))


app.command()(init.init)


@app.command("list")
def list_cases(
    pattern: Annotated[str, typer.Argument(help="A part of a case id, or a glob.")] = "",
    impls: Annotated[bool, typer.Option("--impls", help="List the names that --impl knows instead.")] = False,
) -> None:
    """List the cases: id, verdict and what the input does."""
    from tensorproof.commands.explain import case_rows, matching
    from tensorproof.conformance.subjects.adapters.registry import BUILT_IN, ENTRY_POINT_GROUP

    if impls:
        print(
            "\n".join(
                dict.fromkeys([*BUILT_IN, *sorted(metadata.entry_points(group=ENTRY_POINT_GROUP).names)])
            )
        )
    elif cases := matching(pattern):
        print("\n".join(case_rows(cases)))
    else:
        fail(f"no case matches {pattern!r}")


@app.command()
def explain(rule: Annotated[str, typer.Argument(help="A rule or a case id.")]) -> None:
    """Say what a rule demands, on whose authority, and which cases try it."""
    from tensorproof.commands.explain import explanation

    try:
        print(explanation(rule))
    except LookupError as error:
        fail(error.args[0])


for _command in (inspect.inspect, validate.validate, dequantize.dequantize, report.report, compare.compare):
    app.command()(_command)
app.add_typer(generate.generate, name="generate")


def main() -> None:
    try:
        try:
            app(prog_name="tensorproof")
        finally:
            sys.stdout.flush()
    except BrokenPipeError:
        _leave(1)
    except OSError as error:
        from tensorproof.reference.storage.atomic import is_out_of_space

        if not is_out_of_space(error):
            raise
        print(f"tensorproof: cannot write the output: {error.strerror}", file=sys.stderr)
        _leave(2)


def _leave(code: int) -> NoReturn:
    """Exit without Python's last try to write what is left, which would complain again."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    sys.exit(code)
