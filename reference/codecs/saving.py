"""Calling a codec's `save` and `load`, whether they work in memory or on a path."""

import inspect
import re
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tensorproof.reference.codecs.codec import Codec

_NAMES_A_PATH = re.compile(r"path|file|dest|^(f|fp|fname)$")


def saved(codec: Codec, state: Any) -> Any:
    """What `save` returns, or the files that it writes by name. Without `save`, the state itself."""
    if codec.save is None:
        return state
    if len(parameters := _required_parameters(codec.save)) < 2:
        return codec.save(state)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "state")
        codec.save(*((path, state) if _NAMES_A_PATH.search(parameters[0]) else (state, path)))
        files = sorted(it for it in Path(folder).rglob("*") if it.is_file())
        return {it.relative_to(folder).as_posix(): it.read_bytes() for it in files}


def restored(codec: Codec, kept: Any) -> Any:
    """The inverse of `saved`."""
    if codec.save is None or codec.load is None:
        return kept
    if len(_required_parameters(codec.save)) < 2:
        return codec.load(kept)
    # A state may map its file, which Windows then cannot remove.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        for name, data in kept.items():
            file = Path(folder, name)
            if not file.resolve().is_relative_to(Path(folder).resolve()):
                raise ValueError("a saved state names a file outside its folder")
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(data)
        return _load_file(codec.load, Path(folder, "state"))


def _load_file(load: Callable[..., Any], path: Path) -> Any:
    try:
        return load(path)
    except FileNotFoundError:
        # NumPy adds an extension when it saves, but not when it loads.
        written = list(path.parent.iterdir())
        if len(written) != 1 or written == [path]:
            raise
        return load(written[0])


def _required_parameters(function: Callable[..., Any]) -> list[str]:
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return []
    return [it.name for it in parameters if it.kind <= it.POSITIONAL_OR_KEYWORD and it.default is it.empty]
