"""Reading the folder that a loading program wrote: index.json, and a raw file for each tensor."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from tensorproof.conformance.core.replies import ContractError
from tensorproof.reference.storage.mapped import map_file
from tensorproof.reference.tensors import Checkpoint, Tensor
from tensorproof.reference.text import brief

MAX_INDEX_BYTES = 2**31
# A map holds a file descriptor, so small files are read.
_MAP_FROM = 2**20
_TAGS: dict[str, Any] = {"$int": int, "$float": float}


class Written(Mapping[str, Tensor]):
    """Each tensor is read when it is asked for. The folder lives as long as this does."""

    def __init__(self, folder: "TemporaryDirectory[str]", entries: dict[str, Any]) -> None:
        self._folder = folder
        self._entries = entries

    def __getitem__(self, name: str) -> Tensor:
        entry = self._entries[name]
        if not isinstance(entry, dict) or not {"dtype", "shape"} <= entry.keys():
            raise ContractError(f"index.json: tensor {brief(name)} needs a dtype, a shape and a file")
        shape = (
            [_untagged(it) for it in entry["shape"]] if isinstance(entry["shape"], list) else entry["shape"]
        )
        data = None if entry.get("file") is None else read_output(Path(self._folder.name), entry["file"])
        return Tensor(entry["dtype"], shape, data, entry.get("byteorder", "little"))

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)


def read_index(folder: "TemporaryDirectory[str]") -> Checkpoint | Written:
    data = read_output(Path(folder.name), "index.json")
    try:
        if len(data) > MAX_INDEX_BYTES:
            raise ValueError(f"it is over {MAX_INDEX_BYTES >> 30} GiB")
        index = json.loads(
            bytes(data).decode("utf-8-sig", "surrogateescape"), strict=False, parse_int=_integer
        )
        if not isinstance(index, dict) or not isinstance(index.get("tensors"), dict):
            raise ValueError('it must be an object like {"tensors": {...}}')
        tensors, metadata = Written(folder, index["tensors"]), index.get("metadata")
        if isinstance(metadata, dict):
            metadata = {key: _untagged(value) for key, value in metadata.items()}
    except (ValueError, RecursionError) as error:
        raise ContractError(f"index.json cannot be read: {error}") from None
    return Checkpoint(tensors, metadata) if "metadata" in index else tensors


def read_output(folder: Path, name: object) -> bytes | memoryview:
    try:
        if not isinstance(name, str) or not (path := (folder / name).resolve()).is_relative_to(
            folder.resolve()
        ):
            raise ValueError("that is no file name inside {out}")
        data = map_file(path)
    except (OSError, ValueError) as error:
        reason = error.strerror if isinstance(error, OSError) else error
        raise ContractError(
            f"the program exited with 0, but {brief(name)} cannot be read: {reason}"
        ) from None
    return data if len(data) >= _MAP_FROM else bytes(data)


def _integer(text: str) -> int | float:
    """C, Rust and Go print a negative zero this way."""
    return -0.0 if text == "-0" else int(text)


def _untagged(value: Any) -> Any:
    if isinstance(value, list):
        return [_untagged(item) for item in value]
    if isinstance(value, dict) and len(value) == 1 and (tag := next(iter(value))) in _TAGS:
        try:
            return _TAGS[tag](value[tag])
        except (TypeError, ValueError, OverflowError):
            raise ContractError(f"index.json: {brief(value)} holds no number") from None
    return value
