"""Where an adapter's hooks come from, as far as the worker can tell without reading any source."""

import inspect
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from types import CodeType, ModuleType

from tensorproof.conformance.subjects.adapters.registry import BUILT_IN

# More layers of decorators than anyone writes. A proxy could go on for ever.
_MOST_WRAPPERS = 20


@dataclass(frozen=True)
class Origin:
    """A file that may define a hook."""

    file: str
    # The way to the hook from the top of the file, such as ("Adapter", "dequantize").
    names: tuple[str, ...]
    # The first line of the hook's function, if that is in this file.
    function_line: int | None = None


def origins_of(impl: str, adapter: object, members: Mapping[str, str]) -> dict[str, list[Origin]]:
    """By hook, the nearest to the adapter first. `members` has the adapter's name for each hook."""
    if any(adapter is sys.modules.get(built_in.module) for built_in in BUILT_IN.values()):
        return {}
    return {hook: list(_origins_of_member(impl, adapter, name)) for hook, name in members.items()}


def program_origins(impl: str, hooks: Iterable[str]) -> dict[str, list[Origin]]:
    """A lone command has none."""
    path = os.path.abspath(os.path.expanduser(impl))
    return {hook: [Origin(path, (hook,))] for hook in hooks} if os.path.isfile(path) else {}


def _origins_of_member(impl: str, adapter: object, name: str) -> Iterator[Origin]:
    code = _code_of(adapter, name)
    for file, names in _owners(impl, adapter):
        if file:
            function_line = code.co_firstlineno if code and code.co_filename == file else None
            yield Origin(os.path.abspath(file), (*names, name), function_line)
    if code:
        names = code.co_qualname.replace(".<locals>", "").split(".")
        yield Origin(os.path.abspath(code.co_filename), tuple(names), code.co_firstlineno)


def _owners(impl: str, adapter: object) -> Iterator[tuple[str | None, list[str]]]:
    """The module, or else the attribute and the classes, that may define the adapter's members."""
    if isinstance(adapter, ModuleType):
        yield _file_of(adapter), []
        return
    target, _, attribute = impl.rpartition(":")
    file = os.path.realpath(target) if target.endswith(".py") else _file_of(sys.modules.get(target))
    yield file, attribute.split(".")
    for kind in type(adapter).__mro__:
        yield _file_of(sys.modules.get(kind.__module__)), kind.__qualname__.split(".")


def _file_of(module: object) -> str | None:
    file = inspect.getattr_static(module, "__file__", None)
    return file if type(file) is str else None


def _code_of(adapter: object, name: str) -> CodeType | None:
    """That of the hook's function, inside any decorators and partial applications."""
    # The attributes of a subject's object may do anything.
    with suppress(Exception):
        hook = getattr(adapter, name)
        for _ in range(_MOST_WRAPPERS):
            inner = hook.func if isinstance(hook, partial) else getattr(hook, "__wrapped__", None)
            if inner is None:
                return hook.__code__ if isinstance(hook.__code__, CodeType) else None
            hook = inner
    return None
