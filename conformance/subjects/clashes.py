"""Without a worker, a module that the host has imported takes the place of the subject's of that name."""

import ast
import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from tensorproof.conformance.core.replies import SetupError
from tensorproof.conformance.subjects.adapters.registry import BUILT_IN


def refuse_clashes(impl: str) -> None:
    """Raises `SetupError` if other code than the subject's would be judged."""
    target = Path(impl if impl.endswith(".py") else impl.rpartition(":")[0] or impl)
    if target.suffix == ".py":
        # The file itself is run anew, and never hides a library of its name.
        _look_in(target.parent, _imports_of(target), seen={target.stem})
    elif impl not in BUILT_IN:
        _look_in(Path.cwd(), [str(target).partition(".")[0]], seen=set())


def _look_in(folder: Path, names: Iterable[str], seen: set[str]) -> None:
    for name in sorted(set(names) - seen):
        seen.add(name)
        own = next(filter(os.path.isfile, (folder / name / "__init__.py", folder / f"{name}.py")), None)
        if own is None:
            continue
        loaded = getattr(sys.modules.get(name), "__file__", None)
        if loaded and os.path.realpath(loaded) != os.path.realpath(own):
            raise SetupError(f"this process has imported {name} from {loaded}, so {own} needs a worker")
        _look_in(folder, _imports_of(own), seen)


def _imports_of(file: Path) -> set[str]:
    names = []
    # Importing the file explains what is wrong with it.
    with suppress(OSError, SyntaxError, ValueError):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                names += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                names.append(node.module)
    return {name.partition(".")[0] for name in names}
