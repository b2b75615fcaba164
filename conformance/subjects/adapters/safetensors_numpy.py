"""safetensors, through its NumPy front end."""

from pathlib import Path
from typing import Any

from safetensors import safe_open
from safetensors.numpy import save_file

from tensorproof.conformance.subjects.adapters.official import read_safe_open, slice_safe_open


def load_safetensors(path: Path) -> object:
    return read_safe_open(safe_open, path, "np")


def slice_safetensors(path: Path, name: str, index: Any) -> object:
    return slice_safe_open(safe_open, "np", path, name, index)


def save_safetensors(path: Path, tensors: Any, metadata: Any) -> None:
    save_file(tensors, str(path), metadata)
