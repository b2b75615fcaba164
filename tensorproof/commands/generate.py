"""`tensorproof generate`."""

import typer

generate = typer.Typer(no_args_is_help=True, help="Write fixtures for other projects.")
