"""Subjects that are given as Python objects, and their way into the worker."""

import ctypes
import functools
import inspect
import io
import os
import pickle
import re
import sys
import threading
from collections.abc import Mapping
from contextlib import ExitStack
from importlib import import_module
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

import cloudpickle

from tensorproof.conformance.core.contract import HOOKS
from tensorproof.conformance.core.replies import SetupError
from tensorproof.conformance.core.stacks import raised_by

_MEMBERS = (*HOOKS, "DECLARES")
_TEST_FILE = re.compile(r"test_.*\.py|.*_test\.py|conftest\.py")
# cloudpickle keeps one list of the modules that it copies, for the whole process.
_COPYING = threading.Lock()
_CACHED: Any = type(functools.cache(print))
_ADVICE = "Put the hooks in a module and give its name, or pass isolate=False"


def as_adapter(subject: object) -> object:
    """An object whose attributes are the hooks. A lone function must have the name of its hook."""
    if isinstance(subject, Mapping):
        return SimpleNamespace(**{str(name): hook for name, hook in subject.items()})
    if has_hooks(subject) or not (inspect.isroutine(subject) or isinstance(subject, functools.partial)):
        return subject
    if (name := getattr(subject, "__name__", "partial")) not in HOOKS:
        example = '{"dequantize": function}'
        raise SetupError(f"{name} is no hook's name. Say which hook it is, as in {example}")
    return SimpleNamespace(**{name: subject})


def has_hooks(subject: object) -> bool:
    return any(hasattr(subject, name) for name in HOOKS)


def name_of(adapter: object) -> str:
    """What stands for the adapter in messages."""
    if isinstance(adapter, ModuleType | type):
        return adapter.__name__
    if isinstance(adapter, SimpleNamespace):
        return "+".join(name for name in HOOKS if hasattr(adapter, name)) or "the subject"
    return type(adapter).__name__


def pickled(adapter: object) -> bytes:
    """The worker imports a module or class anew, so the hooks that it has now go with it."""
    members = {}
    if isinstance(adapter, type):
        members = {name: inspect.getattr_static(adapter, name, None) for name in _MEMBERS}
    elif isinstance(adapter, ModuleType):
        members = {name: getattr(adapter, name, None) for name in _MEMBERS}
    # Of a module that cannot be imported, only the hooks and what they use need to be copied.
    is_left_behind = isinstance(adapter, ModuleType) and any(members.values()) and _must_be_copied(adapter)
    try:
        with _COPYING, ExitStack() as stack:
            _Pickler(buffer := io.BytesIO(), stack).dump(
                (SimpleNamespace() if is_left_behind else adapter, members)
            )
    except Exception as error:
        raise SetupError(
            f"{name_of(adapter)} cannot be sent to the worker: {raised_by(error)}. {_ADVICE}"
        ) from None
    return buffer.getvalue()


def unpickled(data: bytes) -> object:
    try:
        adapter, members = pickle.loads(data)
        for name, member in members.items():
            if member is not None or hasattr(adapter, name):
                setattr(adapter, name, member)
    except Exception as error:
        raise SetupError(f"the worker cannot rebuild the subject: {raised_by(error)}. {_ADVICE}") from None
    return adapter


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Copies what a test module defines, as cloudpickle does with closures. Libraries go by name."""

    def __init__(self, file: io.BytesIO, stack: ExitStack) -> None:
        super().__init__(file)
        self._stack = stack
        self._seen: set[str] = set(cloudpickle.list_registry_pickle_by_value())
        self._noted: set[str] = set()
        # By id, the globals of the libraries in `_noted`, each with its module and name.
        self._homes: dict[int, tuple[str, str]] = {}

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, CodeType):
            # cloudpickle drops the name of the file, which a failure cites.
            return _code_in, (value.co_filename, cloudpickle.dumps(value))
        if inspect.ismodule(value):
            self._consider(value.__name__)
        elif inspect.isfunction(value) or inspect.isclass(value):
            self._consider(value.__module__)
        elif isinstance(value, _CACHED) and "<" in value.__qualname__:
            # cloudpickle would look for a cached closure by its name.
            return _cached, (value.__wrapped__, value.cache_parameters())
        elif id(value) in self._homes and not _can_be_pickled(value):
            return _imported, self._homes[id(value)]
        elif _is_sentinel(value) and (home := _home_of(value)):
            return _imported, home
        if inspect.isfunction(value):
            self._note_globals(value)
        return super().reducer_override(value)

    def _note_globals(self, function: FunctionType) -> None:
        """A library's closure or decorator is copied, but its locks and handles must be the worker's own."""
        name = function.__globals__.get("__name__", "")
        if name in self._noted or name not in sys.modules:
            return
        self._noted.add(name)
        if not _must_be_copied(sys.modules[name]):
            self._homes |= {id(value): (name, key) for key, value in function.__globals__.items()}

    def _consider(self, name: str) -> None:
        if name in self._seen or name not in sys.modules:
            return
        self._seen.add(name)
        if _must_be_copied(module := sys.modules[name]):
            cloudpickle.register_pickle_by_value(module)
            self._stack.callback(cloudpickle.unregister_pickle_by_value, module)


def _code_in(file: str, pickled_code: bytes) -> CodeType:
    def renamed(code: CodeType) -> CodeType:
        constants = [renamed(inner) if isinstance(inner, CodeType) else inner for inner in code.co_consts]
        return code.replace(co_filename=file, co_consts=tuple(constants))

    return renamed(pickle.loads(pickled_code))


def _cached(function: Any, parameters: dict[str, Any]) -> object:
    return functools.lru_cache(**parameters)(function)


def _imported(module: str, name: str) -> object:
    return getattr(import_module(module), name)


def _is_sentinel(value: object) -> bool:
    """An object without contents is there to be compared by identity, which a copy would lose."""
    kind = type(value)
    is_plain = kind.__new__ is object.__new__ and not hasattr(kind, "__slots__")
    return is_plain and not getattr(value, "__dict__", None)


def _home_of(value: object) -> tuple[str, str] | None:
    """A library that has the value as a global, and its name there."""
    for name, module in list(sys.modules.items()):
        members = vars(module) if type(module) is ModuleType else {}
        key = next((key for key, member in list(members.items()) if member is value), None)
        if key and not _must_be_copied(module):
            return name, key
    return None


def _can_be_pickled(value: object) -> bool:
    # It would be, but could not be loaded again.
    if isinstance(value, ctypes.CDLL):
        return False
    try:
        cloudpickle.dumps(value)
    except Exception:
        return False
    return True


def _must_be_copied(module: ModuleType) -> bool:
    """Imported anew, a test module would lack what its fixtures did to it, if it could be found at all."""
    file = vars(module).get("__file__")
    if isinstance(file, str) and _TEST_FILE.fullmatch(os.path.basename(file)):
        return True
    return not _can_be_imported(module.__name__.partition(".")[0])


def _can_be_imported(package: str) -> bool:
    """Not if it was loaded from a path, or made up."""
    spec = next(filter(None, (finder.find_spec(package, None) for finder in sys.meta_path)), None)
    loaded = getattr(sys.modules.get(package), "__spec__", None)
    return spec is not None and (loaded is None or loaded.origin == spec.origin)
