"""`tensorproof init`."""

import shlex
import sys
from importlib import resources
from pathlib import Path
from typing import Annotated

import typer

from tensorproof.commands.errors import fail, unwind_on_signals


def init(
    path: Annotated[Path, typer.Argument(help="The file to write.")] = Path("tensorproof_adapter.py"),
) -> None:
    """Write a working adapter to start from."""
    from tensorproof.reference.storage.atomic import write_atomically

    unwind_on_signals()
    path = path / "tensorproof_adapter.py" if path.is_dir() else path
    path = path if path.suffix == ".py" else path.with_name(f"{path.name}.py")
    try:
        if path.exists() or path.is_symlink():
            fail(f"{path} exists; name another file")
        write_atomically(path, _template().encode())
    except OSError as error:
        fail(f"cannot write {path}: {error.strerror}")
    print(f"Wrote {path}. Run it with: pytest {shlex.quote(f'--impl={path}')}", file=sys.stderr)


def _template() -> str:
    from tensorproof.conformance.core.contract import HOOKS, signature_of

    starter = resources.files(__package__).joinpath("starter.txt").read_text(encoding="utf-8")
    others = [
        f"# {signature_of(name)} {hook.duty}.\n"
        for name, hook in HOOKS.items()
        if f"def {name}(" not in starter
    ]
    return "".join([starter, "\n\n# Define any of the other hooks to have them judged too:\n", *others])
