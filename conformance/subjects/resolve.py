"""From the NAME of `--impl=NAME` to the adapter object."""

import importlib
import importlib.util
import inspect
import os
import sys
import traceback
from contextlib import suppress
from functools import reduce
from importlib import metadata
from pathlib import Path
from types import ModuleType

from tensorproof.conformance.core.replies import SetupError
from tensorproof.conformance.subjects.adapters.registry import BUILT_IN, ENTRY_POINT_GROUP, BuiltIn
from tensorproof.reference.text import suggestion


def resolve(impl: str, given: object = None) -> tuple[object, str | None]:
    """The adapter, unless it is given, and the version of what it adapts if that can be told."""
    try:
        adapter, version = _find(impl) if given is None else (given, None)
        adapter = adapter() if inspect.isclass(adapter) else adapter
    except SetupError:
        raise
    except Exception as error:
        raise SetupError(f"importing {impl} failed:\n{_user_traceback(error)}") from None
    own_version = getattr(adapter, "__version__", None)
    return adapter, str(own_version) if isinstance(own_version, str) else version


def _find(impl: str) -> tuple[object, str | None]:
    # Entry points come first, so that a new built-in never hides a user's adapter.
    for entry in metadata.entry_points(group=ENTRY_POINT_GROUP, name=impl):
        return entry.load(), entry.dist.version if entry.dist else None
    if impl in BUILT_IN:
        return _built_in(impl, BUILT_IN[impl])
    target, _, attribute = impl.rpartition(":")
    if not target or not attribute.replace(".", "_").isidentifier() or attribute.endswith(".py"):
        target, attribute = impl, ""
    sys.path.insert(0, os.getcwd())
    module = _import_file(Path(target)) if target.endswith(".py") else _import_module(target)
    try:
        return reduce(getattr, attribute.split(".") if attribute else [], module), _version(
            target.split(".")[0]
        )
    except AttributeError:
        raise SetupError(
            f"{target} has no attribute {attribute}.{suggestion(attribute, dir(module))}"
        ) from None


def _built_in(impl: str, built_in: BuiltIn) -> tuple[object, str | None]:
    try:
        return importlib.import_module(built_in.module), _version(built_in.distribution)
    except ImportError as error:
        raise SetupError(f"{impl} is not ready ({error}). Run: {built_in.install}") from None


def _version(distribution: str) -> str | None:
    with suppress(metadata.PackageNotFoundError, ValueError):
        return metadata.version(distribution)
    return None


def _import_module(name: str) -> ModuleType:
    try:
        if all(name.split(".")):
            return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise
    raise SetupError(
        f"{name!r} is no built-in adapter, module or .py file.{suggestion(name, BUILT_IN)}"
        f" Built in: {', '.join(BUILT_IN)}. `tensorproof init` writes an adapter to start from."
    )


def _import_file(path: Path) -> ModuleType:
    if not path.is_file():
        raise SetupError(f"there is no file {path}. `tensorproof init` writes an adapter to start from.")
    # A file named after its library, such as gguf.py, must not hide that library.
    folder = str(path.resolve().parent)
    sys.path.pop(0)
    taken = importlib.util.find_spec(path.stem) is not None if path.stem.isidentifier() else True
    sys.path[:] = [*sys.path, folder, os.getcwd()] if taken else [folder, os.getcwd(), *sys.path]
    spec = importlib.util.spec_from_file_location(
        "_tensorproof_adapter" if taken else path.stem, path.resolve()
    )
    assert spec
    assert spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _user_traceback(error: Exception) -> str:
    """The error with the last frames of the user's own code."""
    ours = str(Path(__file__).parents[1])
    frames = traceback.extract_tb(error.__traceback__)
    theirs = [
        it for it in frames if not it.filename.startswith((ours, "<")) and "importlib" not in it.filename
    ]
    return "".join(traceback.format_list(theirs[-2:]) + traceback.format_exception_only(error)).rstrip()
