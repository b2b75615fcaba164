"""`tensorproof init`."""

import json
import os
import re
import shlex
import sys
from enum import StrEnum, auto
from importlib import resources
from pathlib import Path
from typing import Annotated

import typer

from tensorproof.commands.errors import fail, unwind_on_signals

_DEFAULT_NAME = "tensorproof_adapter.py"


class Kind(StrEnum):
    """Each has its files in `starters/`."""

    LOADER = auto()
    WRITER = auto()
    DECODER = auto()
    QUANTIZER = auto()
    MATMUL = auto()
    PACKED = auto()
    CODEC = auto()
    OPTIMIZER = auto()
    PROGRAM = auto()


def init(
    path: Annotated[Path, typer.Argument(help="The file to write.")] = Path(_DEFAULT_NAME),
    kind: Annotated[
        Kind,
        typer.Option(
            help="The kind of code to judge. A program is a loader in any language: "
            "it gets a TOML adapter, and a C file of the same name."
        ),
    ] = Kind.LOADER,
) -> None:
    """Write a working adapter to start from."""
    unwind_on_signals()
    path = path / _DEFAULT_NAME if os.path.isdir(path) else path
    files, command = _program(path) if kind is Kind.PROGRAM else _module(path, kind)
    _write(files)
    print(f"Wrote {' and '.join(map(str, files))}. Run it with: {command}", file=sys.stderr)


def _module(path: Path, kind: Kind) -> tuple[dict[Path, str], str]:
    """The text of a Python adapter by its path, and the command that runs it."""
    from tensorproof.conformance.core.contract import HOOKS, signature_of

    path = path if path.suffix == ".py" else path.with_name(f"{path.name}.py")
    starter = _starter(f"{kind}.py")
    others = [
        f"# {signature_of(name)} {hook.duty}.\n"
        for name, hook in HOOKS.items()
        if not re.search(rf"^(def )?{name}\b", starter, re.MULTILINE)
    ]
    text = "".join([starter, "\n\n# Define any of the other hooks to have them judged too:\n", *others])
    return {path: text}, shlex.join(["pytest", f"--impl={path}"])


def _program(path: Path) -> tuple[dict[Path, str], str]:
    """The same for a TOML adapter and its program's source."""
    program = path.with_suffix("") if path.suffix in (".py", ".toml", ".c") else path
    adapter, source = (program.with_name(program.name + suffix) for suffix in (".toml", ".c"))
    # The command that is printed would replace it.
    _require_free(program)
    # A JSON string is a TOML string too, if it has no escaped surrogate pairs.
    quoted = json.dumps(f"./{program.name}", ensure_ascii=False)
    files = {adapter: _starter("program.toml").replace("PROGRAM", quoted), source: _starter("program.c")}
    build = shlex.join(["cc", "-o", str(program), str(source)])
    return files, f"{build} && {shlex.join(['pytest', f'--impl={adapter}'])}"


def _starter(name: str) -> str:
    return resources.files(__package__).joinpath("starters", f"{name}.txt").read_text(encoding="utf-8")


def _write(files: dict[Path, str]) -> None:
    """Write nothing if any of the paths is taken."""
    from tensorproof.reference.storage.atomic import write_atomically

    for path in files:
        _require_free(path)
    for path, text in files.items():
        try:
            write_atomically(path, text.encode(errors="surrogateescape"))
        except OSError as error:
            fail(f"cannot write {path}: {error.strerror}")


def _require_free(path: Path) -> None:
    if os.path.lexists(path):
        fail(f"{path} exists; name another file")
