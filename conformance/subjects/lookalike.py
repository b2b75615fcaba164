"""Hooks for a module that has none, but has the interface of an official library."""

import inspect
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from tensorproof.conformance.arrays.snapshot import split_result
from tensorproof.conformance.subjects.adapters.official import (
    read_gguf_reader,
    read_safe_open,
    slice_safe_open,
    write_gguf_writer,
)
from tensorproof.conformance.subjects.own_arrays import OwnArrays
from tensorproof.reference.declares import Declares
from tensorproof.reference.tensors import Checkpoint


@dataclass(frozen=True)
class Adapted:
    hooks: dict[str, Any]
    # For each hook, which of the module's functions stands for it.
    picked: dict[str, str]
    declares: dict[str, Declares]
    # The same functions, by their names in the module.
    members: dict[str, str] = field(default_factory=dict)


def is_lookalike(own_hooks: dict[str, Any]) -> bool:
    """gguf-py exports functions with the names of two hooks, but with the data as first argument."""
    return all(map(_takes_data_first, own_hooks.values()))


def adapt(module: Any, own_hooks: dict[str, Any], arrays: OwnArrays) -> Adapted:
    hooks: dict[str, Any] = {}
    picked: dict[str, str] = {}
    members: dict[str, str] = {}

    def pick(hook: str, name: str, function: Any, remark: str = "") -> None:
        if (own := getattr(module, name, None)) is not None:
            origin = getattr(own, "__module__", None)
            hooks[hook], members[hook] = function, name
            picked[hook] = (f"{origin}.{name}" if origin not in (None, "builtins") else name) + remark

    framework = f" with framework={arrays.framework!r}"
    pick("load_safetensors", "safe_open", partial(_safe_open, module, arrays.framework), framework)
    pick("load_safetensors", "load_file", partial(_load_file, module, arrays.framework))
    pick("slice_safetensors", "safe_open", partial(_slice, module, arrays.framework), framework)
    pick("save_safetensors", "save_file", partial(_save_file, module, arrays), f" on {arrays.library} arrays")
    pick("load_gguf", "GGUFReader", lambda path: read_gguf_reader(module.GGUFReader(str(path))))
    pick("save_gguf", "GGUFWriter", partial(write_gguf_writer, module))
    for name, function in own_hooks.items() if hasattr(module, "GGMLQuantizationType") else ():
        pick(name, name, partial(_by_gguf_type, module, function))
    declares = {"save_safetensors": Declares(arrays="torch")} if arrays.library == "torch" else {}
    return Adapted(hooks, picked, declares, members)


def find_arrays(module: Any, path: Path) -> OwnArrays:
    """Load a small file, to see what arrays the module returns and which framework `safe_open` takes."""
    arrays, has_loaded = OwnArrays.imported_by(module), False
    with suppress(Exception):
        arrays, has_loaded = _arrays_in(module.load_file(str(path))), True
    for framework in dict.fromkeys([arrays.framework, "np", "pt"]):
        with suppress(Exception):
            opened = _arrays_in(_safe_open(module, framework, path))
            return replace(arrays if has_loaded else opened, framework=framework)
    return arrays


def _arrays_in(result: Any) -> OwnArrays:
    return OwnArrays.like(next(iter(dict(split_result(result)[0]).values())))


def _by_gguf_type(module: Any, function: Any, dtype: str, array: Any) -> Any:
    return function(array, module.GGMLQuantizationType[dtype])


def _load_file(module: Any, framework: str, path: Path) -> Any:
    tensors = module.load_file(str(path))
    # `safe_open` only adds the metadata. Its refusal must not cover for `load_file`.
    with suppress(Exception), module.safe_open(str(path), framework=framework) as file:
        return Checkpoint(tensors, file.metadata())
    return tensors


def _safe_open(module: Any, framework: str, path: Path) -> Any:
    return read_safe_open(module.safe_open, path, framework)


def _slice(module: Any, framework: str, path: Path, name: str, index: Any) -> Any:
    return slice_safe_open(module.safe_open, framework, path, name, index)


def _save_file(module: Any, arrays: OwnArrays, path: Path, tensors: dict[str, Any], metadata: Any) -> None:
    module.save_file({name: arrays.make(array) for name, array in tensors.items()}, str(path), metadata)


def _takes_data_first(function: Any) -> bool:
    with suppress(TypeError, ValueError):
        return list(inspect.signature(function).parameters)[1:2] == ["qtype"]
    return False
