"""safetensors, through its torch front end."""

from pathlib import Path
from typing import Any

from safetensors.torch import safe_open, save_file

from tensorproof import Declares
from tensorproof.conformance.subjects.adapters.official import read_safe_open, slice_safe_open

DECLARES = {"save_safetensors": Declares(arrays="torch")}


def load_safetensors(path: Path) -> object:
    return read_safe_open(safe_open, path, "pt")


def slice_safetensors(path: Path, name: str, index: Any) -> object:
    return slice_safe_open(safe_open, "pt", path, name, index)


def save_safetensors(path: Path, tensors: Any, metadata: Any) -> None:
    save_file(tensors, str(path), metadata)
