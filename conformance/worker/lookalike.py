"""Hooks for a module that has none, but has the interface of an official library."""

import inspect
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from tensorproof.conformance.adapters.official import (
    read_gguf_reader,
    read_safe_open,
    slice_safe_open,
    write_gguf_writer,
)
from tensorproof.reference.declares import Declares
from tensorproof.reference.tensors import Checkpoint

_FRAMEWORKS = ("np", "pt")


def adapt(module: Any, own_hooks: dict[str, Any]) -> dict[str, Any]:
    """The module's own hooks if it has any."""
    # gguf-py exports functions with the names of two hooks, but with the data as first argument.
    if not all(map(_takes_data_first, own_hooks.values())):
        return own_hooks
    hooks: dict[str, Any] = {}
    if hasattr(module, "load_file"):
        hooks["load_safetensors"] = partial(_load_file, module)
    elif hasattr(module, "safe_open"):
        hooks["load_safetensors"] = partial(_safe_open, module, list(_FRAMEWORKS))
    if hasattr(module, "safe_open"):
        framework = "pt" if _takes_torch(module) else "np"
        hooks["slice_safetensors"] = partial(slice_safe_open, module.safe_open, framework)
    if hasattr(module, "save_file"):
        hooks["save_safetensors"] = lambda path, tensors, metadata: module.save_file(
            tensors, str(path), metadata
        )
    if hasattr(module, "GGUFReader"):
        hooks["load_gguf"] = lambda path: read_gguf_reader(module.GGUFReader(str(path)))
    if hasattr(module, "GGUFWriter"):
        hooks["save_gguf"] = partial(write_gguf_writer, module)
    if hasattr(module, "GGMLQuantizationType"):
        hooks |= {name: partial(_by_gguf_type, module, function) for name, function in own_hooks.items()}
    return hooks


def declarations_of(module: Any) -> dict[str, Declares]:
    """Those that a module like `safetensors.torch` implies."""
    is_lookalike = hasattr(module, "save_file") and not hasattr(module, "save_safetensors")
    return {"save_safetensors": Declares(arrays="torch")} if is_lookalike and _takes_torch(module) else {}


def _takes_torch(module: Any) -> bool:
    return hasattr(module, "torch") and (hasattr(module, "load_file") or hasattr(module, "save_file"))


def _by_gguf_type(module: Any, function: Any, dtype: str, array: Any) -> Any:
    return function(array, module.GGMLQuantizationType[dtype])


def _load_file(module: Any, path: Path) -> Any:
    tensors = module.load_file(str(path))
    # `safe_open` only adds the metadata. Its refusal must not cover for `load_file`.
    with suppress(Exception), module.safe_open(str(path), framework="np") as file:
        return Checkpoint(tensors, file.metadata())
    return tensors


def _takes_data_first(function: Any) -> bool:
    with suppress(TypeError, ValueError):
        return list(inspect.signature(function).parameters)[1:2] == ["qtype"]
    return False


def _safe_open(module: Any, frameworks: list[str], path: Path) -> Any:
    """Settle on the first framework that loads a file, which is the basic one."""
    for framework in frameworks[:-1]:
        with suppress(Exception):
            loaded = read_safe_open(module.safe_open, path, framework)
            frameworks[:] = [framework]
            return loaded
    loaded = read_safe_open(module.safe_open, path, frameworks[-1])
    del frameworks[:-1]
    return loaded
