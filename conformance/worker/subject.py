"""The adapter as the worker holds it, and the description of it that the suite gets."""

import gc
import inspect
from collections.abc import Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from types import ModuleType
from typing import Any

from tensorproof.conformance.contract import HOOKS
from tensorproof.conformance.programs.settings import is_program, read_program
from tensorproof.conformance.worker.lookalike import adapt, declarations_of
from tensorproof.conformance.worker.protocol import SetupError
from tensorproof.conformance.worker.resolve import resolve
from tensorproof.reference.declares import Declares
from tensorproof.reference.text import suggestion


@dataclass(frozen=True)
class Profile:
    """The adapter's hooks, each with its declarations. Those in `blind` only accept or refuse."""

    hooks: dict[str, Declares]
    version: str | None
    warnings: tuple[str, ...]
    is_program: bool = False
    blind: tuple[str, ...] = ()


@dataclass(frozen=True)
class Request:
    """What a new worker is to load. `hooks` are those that a lone command stands for."""

    impl: str
    hooks: tuple[str, ...]
    scratch: Path
    is_first: bool


class Subject:
    def __init__(self) -> None:
        self.hooks: dict[str, Any] = {}
        # What a task keeps for the tasks after it.
        self.held: Any = None

    def load(self, request: Request) -> Profile | SetupError:
        impl = request.impl
        try:
            if is_program(impl):
                return self._load_program(request)
            if request.hooks:
                raise SetupError("--hook goes with --impl='exec:COMMAND'")
            adapter, version = resolve(impl)
            self.hooks = adapt(adapter, _hooks_of(adapter))
            warnings = _misspellings(adapter, self.hooks)
            if not self.hooks:
                hooks = f"An adapter defines some of: {', '.join(HOOKS)}."
                hint = "`tensorproof init` writes one to start from."
                raise SetupError(" ".join([f"{impl} has no hooks.", *warnings, hooks, hint]))
            # Some cases collect garbage, which should not walk all of torch each time.
            gc.freeze()
            return Profile(_declarations(adapter, list(self.hooks)), version, warnings)
        except SetupError as error:
            return SetupError(str(error))

    def _load_program(self, request: Request) -> Profile:
        program = read_program(request.impl, request.hooks)
        if request.is_first:
            program.probe(request.scratch)
        self.hooks = program.hooks(request.scratch)
        return Profile(dict(program.declares), program.version, (), is_program=True, blind=program.blind)


def _hooks_of(adapter: object) -> dict[str, Any]:
    hooks = {name: hook for name in HOOKS if (hook := getattr(adapter, name, None)) is not None}
    for name, hook in hooks.items():
        if name != "CODECS" and not callable(hook):
            raise SetupError(f"the hook {name} is a {type(hook).__name__}, not a function")
    return hooks


def _misspellings(adapter: object, hooks: Mapping[str, Any]) -> tuple[str, ...]:
    known = {name.lower(): name for name in (*HOOKS, "DECLARES")}
    warnings = []
    for name in dir(adapter):
        if name.startswith("_") or name in known.values():
            continue
        if isinstance(inspect.getattr_static(adapter, name, None), type | ModuleType):
            continue
        close = [known[it] for it in get_close_matches(name.lower(), known, n=1, cutoff=0.8)]
        if close and close[0] not in hooks and not hasattr(adapter, close[0]):
            warnings.append(f"{name} is not a name that the suite looks for. Did you mean {close[0]}?")
    return tuple(warnings)


def _declarations(adapter: object, hooks: list[str]) -> dict[str, Declares]:
    declared = getattr(adapter, "DECLARES", None) or declarations_of(adapter)
    if isinstance(declared, Declares):
        return dict.fromkeys(hooks, declared)
    if not isinstance(declared, Mapping) or not all(isinstance(it, Declares) for it in declared.values()):
        raise SetupError("DECLARES must be a Declares, or map hook names to them")
    for name in declared:
        if name not in HOOKS:
            raise SetupError(f"DECLARES names {name!r}, which is no hook.{suggestion(str(name), HOOKS)}")
    return {hook: declared.get(hook, Declares()) for hook in hooks}
