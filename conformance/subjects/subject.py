"""The adapter as the worker holds it, and the description of it that the suite gets."""

import inspect
import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from difflib import get_close_matches
from pathlib import Path
from types import ModuleType
from typing import Any

from tensorproof.conformance.arrays.device import wants_device
from tensorproof.conformance.core.contract import HOOKS
from tensorproof.conformance.core.replies import SetupError, Watch
from tensorproof.conformance.subjects.lookalike import Adapted, adapt, find_arrays, is_lookalike
from tensorproof.conformance.subjects.objects import unpickled
from tensorproof.conformance.subjects.origins import Origin, origins_of, program_origins
from tensorproof.conformance.subjects.own_arrays import OwnArrays
from tensorproof.conformance.subjects.programs.server import Server
from tensorproof.conformance.subjects.programs.settings import is_program, read_program
from tensorproof.conformance.subjects.resolve import resolve
from tensorproof.reference.declares import Declares
from tensorproof.reference.text import suggestion


@dataclass(frozen=True, kw_only=True)
class Profile:
    # The adapter's hooks, each with its declarations.
    hooks: dict[str, Declares]
    version: str | None
    warnings: tuple[str, ...] = ()
    is_program: bool = False
    # The hooks of a program that stays alive.
    served: tuple[str, ...] = ()
    # The hooks that only accept or refuse.
    blind: tuple[str, ...] = ()
    # For a look-alike module, the function that stands for each hook.
    picked: dict[str, str] = field(default_factory=dict)
    # The files that the subject consists of.
    sources: tuple[str, ...] = ()
    # Where the user's files may define each hook.
    origins: dict[str, list[Origin]] = field(default_factory=dict)
    # The words of each command of a program.
    commands: tuple[Sequence[str], ...] = ()

    def starts_anew(self, hook: str) -> bool:
        """Whether each call of the hook is a process of its own."""
        return self.is_program and hook not in self.served

    @property
    def asks_for_arrays(self) -> bool:
        """Whether it matters which arrays a look-alike module works with."""
        return bool(self.picked.keys() & {"slice_safetensors", "save_safetensors"})


@dataclass(frozen=True)
class Request:
    """What a new worker is to load. `hooks` are those that a lone command stands for."""

    impl: str
    hooks: tuple[str, ...]
    scratch: Path
    is_first: bool
    # Those of a look-alike module, once they are known.
    arrays: OwnArrays | None = None
    # An adapter that was given as an object. Then `impl` is only its name.
    pickled: bytes = b""


class Subject:
    def __init__(self, given: object = None) -> None:
        """`given` is an adapter of this very process, which takes the place of `impl`."""
        self._given = given
        self.hooks: dict[str, Any] = {}
        # What a task keeps for the tasks after it.
        self.held: Any = None
        self._impl = ""
        self.watch = Watch()
        # By hook.
        self.servers: dict[str, Server] = {}
        self._adapter: object = None
        self._version: str | None = None

    def load(self, request: Request) -> Profile | SetupError:
        try:
            given = unpickled(request.pickled) if request.pickled else self._given
            if given is None and is_program(request.impl):
                return self._load_program(request)
            if request.hooks:
                raise SetupError("--hook goes with --impl='exec:COMMAND' or 'serve:COMMAND'")
            self._impl = request.impl
            self._adapter, self._version = resolve(request.impl, given)
            profile = self.describe(request.arrays or OwnArrays.imported_by(self._adapter))
            if not profile.hooks:
                hooks = f"An adapter defines some of: {', '.join(HOOKS)}."
                hint = "`tensorproof init` writes one to start from."
                raise SetupError(" ".join([f"{request.impl} has no hooks.", *profile.warnings, hooks, hint]))
            return profile
        except SetupError as error:
            return SetupError(str(error))

    def describe(self, arrays: OwnArrays) -> Profile:
        """Take the adapter's hooks. A look-alike module gets hooks that use these arrays."""
        adapter = self._adapter
        adapted = Adapted(_hooks_of(adapter), picked={}, declares={})
        if is_lookalike(adapted.hooks):
            adapted = adapt(adapter, adapted.hooks, arrays)
        self.hooks = adapted.hooks
        return Profile(
            hooks=_declarations(getattr(adapter, "DECLARES", None) or adapted.declares, list(self.hooks)),
            version=self._version,
            warnings=_misspellings(adapter, self.hooks),
            picked=adapted.picked,
            sources=_imported_files(),
            origins=origins_of(self._impl, adapter, {hook: hook for hook in self.hooks} | adapted.members),
        )

    def find_arrays(self, path: Path) -> OwnArrays:
        return find_arrays(self._adapter, path)

    def close_servers(self) -> list[str]:
        """Return what sanitizers said at their ends. The next call starts afresh."""
        self.held = None
        return [report for server in self.servers.values() if (report := server.close())]

    def _load_program(self, request: Request) -> Profile:
        program = read_program(request.impl, request.hooks, self.watch)
        self.servers = program.servers
        if request.is_first:
            program.probe(request.scratch)
        self.hooks = program.hooks(request.scratch)
        named = [
            str(command.folder / word) for command in program.commands.values() for word in command.words
        ]
        return Profile(
            hooks=dict(program.declares),
            version=program.version,
            is_program=True,
            served=tuple(self.servers),
            blind=program.blind,
            origins=program_origins(request.impl, self.hooks),
            sources=(os.path.expanduser(request.impl), *named),
            commands=tuple(command.words for command in program.commands.values()),
        )


def _imported_files() -> tuple[str, ...]:
    # A lazy module would import something for any attribute that it is asked for.
    files = (inspect.getattr_static(module, "__file__", None) for module in list(sys.modules.values()))
    return tuple(file for file in files if type(file) is str)


def _hooks_of(adapter: object) -> dict[str, Any]:
    hooks = {name: hook for name in HOOKS if (hook := getattr(adapter, name, None)) is not None}
    if _has_other_linear(adapter):
        del hooks["linear"]
    for name, hook in hooks.items():
        if HOOKS[name].parameters and not callable(hook):
            raise SetupError(f"the hook {name} is a {type(hook).__name__}, not a function")
    return hooks


def _has_other_linear(adapter: object) -> bool:
    """Many libraries have a `linear` of their own: a module, a layer, or a function of the activations."""
    if (linear := getattr(adapter, "linear", None)) is None:
        return False
    if not callable(linear) or str(getattr(linear, "__module__", "")).startswith("torch."):
        return True
    try:
        signature = inspect.signature(linear)
        signature.bind("dtype", "data")
    except ValueError:
        # A compiled function may have no signature.
        return False
    except TypeError:
        return True
    return next(iter(signature.parameters)) in ("x", "input", "inputs")


def _misspellings(adapter: object, hooks: Mapping[str, Any]) -> tuple[str, ...]:
    known = {name.lower(): name for name in (*HOOKS, "DECLARES")}
    warnings = [
        "linear is not taken for the hook, which is a function of (dtype, data)."
    ] * _has_other_linear(adapter)
    for name in dir(adapter):
        if name.startswith("_") or name in known.values():
            continue
        if isinstance(inspect.getattr_static(adapter, name, None), type | ModuleType):
            continue
        close = [known[it] for it in get_close_matches(name.lower(), known, n=1, cutoff=0.8)]
        if close and close[0] not in hooks and not hasattr(adapter, close[0]):
            warnings.append(f"{name} is not a name that the suite looks for. Did you mean {close[0]}?")
    return tuple(warnings)


def _declarations(declared: object, hooks: list[str]) -> dict[str, Declares]:
    if isinstance(declared, Declares):
        shared = _plain(declared)
        # Beside a loader, F32 alone says nothing of what is decoded, and would leave every kernel untried.
        is_for_loaders = shared.dtypes == ("F32",) and any(hook.startswith("load_") for hook in hooks)
        for_kernels = replace(shared, dtypes=None) if is_for_loaders else shared
        return {hook: _for_hook(hook, for_kernels if HOOKS[hook].is_kernel else shared) for hook in hooks}
    if not isinstance(declared, Mapping) or not all(isinstance(it, Declares) for it in declared.values()):
        raise SetupError("DECLARES must be a Declares, or map hook names to them")
    for name in declared:
        if name not in HOOKS:
            raise SetupError(f"DECLARES names {name!r}, which is no hook.{suggestion(str(name), HOOKS)}")
    return {hook: _for_hook(hook, _plain(declared.get(hook, Declares()))) for hook in hooks}


def _for_hook(hook: str, declares: Declares) -> Declares:
    """A hook on torch's tensors reaches its GPU through torch."""
    if HOOKS[hook].needs_torch and wants_device(declares):
        return replace(declares, arrays="torch", device="cuda")
    return declares


def _plain(declares: Declares) -> Declares:
    """The adapter's own subclass could not leave the worker."""
    return Declares(**{field.name: getattr(declares, field.name) for field in fields(Declares)})
