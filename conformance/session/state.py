"""The folder in which a run keeps its saved inputs and pytest's cache."""

import hashlib
import os
import re
import shutil
from contextlib import suppress
from pathlib import Path

from tensorproof.conformance.session.redaction import Redactor
from tensorproof.generators.builders.tree import Tree
from tensorproof.generators.cases import Case
from tensorproof.reference.storage.atomic import write_atomically


def state_folder(impl: str, caller: str = "") -> Path:
    redactor = Redactor(impl)
    name = re.sub(r"[^A-Za-z0-9._-]+", "-", redactor.public(redactor.impl))[-40:].strip(".-")
    if name != impl or caller:
        identity = (redactor.identity + caller).encode(errors="surrogateescape")
        name += "-" + hashlib.sha256(identity).hexdigest()[:6]
    return Path(".tensorproof", name)


def hide_from_git(folder: Path) -> None:
    """For a folder of `state_folder`."""
    with suppress(OSError):
        folder.parent.mkdir(exist_ok=True)
        (folder.parent / ".gitignore").write_text("*\n")


def save_input(folder: Path, case: Case, data: bytes | Tree | None) -> str | None:
    """The path that the hook would be given. A read-only folder costs the saved input, not the verdict."""
    if data is None:
        return None
    if not os.path.isdir(folder):
        hide_from_git(folder)
    path = folder / f"{case.id}.{case.extension}"
    with suppress(OSError):
        if isinstance(data, Tree):
            shutil.rmtree(path := path.with_suffix(".files"), ignore_errors=True)
            return str(data.write(path))
        write_atomically(path, data)
        return str(path)
    return None
