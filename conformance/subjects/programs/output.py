"""Reading the folder that a loading program wrote: index.json, and a raw file for each tensor."""

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from tensorproof.conformance.arrays.listed import Listed, by_name, pairs_of
from tensorproof.conformance.arrays.snapshot import Foreign
from tensorproof.conformance.core.replies import ContractError
from tensorproof.reference.gguf.values import MAX_ARRAY_DEPTH
from tensorproof.reference.storage.mapped import map_file
from tensorproof.reference.tensors import Checkpoint, Tensor
from tensorproof.reference.text import brief

MAX_INDEX_BYTES = 2**31
# A map holds a file descriptor, so small files are read.
_MAP_FROM = 2**20
_TAGS: dict[str, Any] = {"$int": int, "$float": float}
_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]|\\.)*+"|[][{}]', re.DOTALL)
# Deeper than any value that is compared, and well within Python's limit on recursion.
_KEPT_DEPTH = 2 * MAX_ARRAY_DEPTH


class Written(Listed):
    """Each tensor is read when it is asked for. The folder lives as long as this does."""

    def __init__(self, folder: "TemporaryDirectory[str]", entries: list[tuple[str, Any]]) -> None:
        super().__init__(entries)
        self._folder = folder

    def _fetch(self, name: str, value: Any) -> Tensor | Foreign:
        if not isinstance(value, Mapping) or not {"dtype", "shape"} <= value.keys():
            return Foreign("its entry in index.json needs a dtype, a shape and, unless header_only, a file")
        data = None if value.get("file") is None else read_output(Path(self._folder.name), value["file"])
        return Tensor(
            _untagged(value["dtype"]),
            _untagged(value["shape"]),
            data,
            value.get("byteorder", "little"),
            offset=_untagged(value.get("offset")),
            relative_offset=_untagged(value.get("relative_offset")),
        )


def read_index(folder: "TemporaryDirectory[str]") -> Checkpoint | Written:
    data = read_output(Path(folder.name), "index.json")
    try:
        if len(data) > MAX_INDEX_BYTES:
            raise ValueError(f"it is over {MAX_INDEX_BYTES >> 30} GiB")
        text = bytes(data).decode("utf-8-sig", "surrogateescape")
        try:
            return _parse(text, folder)
        except RecursionError:
            # A disputed file nests that deep, and a program may pass it on.
            return _parse(_pruned(text), folder)
    except (ValueError, RecursionError) as error:
        raise ContractError(f"index.json cannot be read: {error}") from None


def _parse(text: str, folder: "TemporaryDirectory[str]") -> Checkpoint | Written:
    index = json.loads(text, strict=False, parse_int=_integer, object_pairs_hook=_object)
    if not isinstance(index, Mapping) or not isinstance(index.get("tensors"), Mapping | list):
        raise ValueError('it must be an object like {"tensors": {...}} or {"tensors": [...]}')
    tensors = Written(folder, _entries(index["tensors"]))
    if "metadata" not in index:
        return tensors
    if index["metadata"] is None:
        return Checkpoint(tensors, None)
    metadata = by_name(index["metadata"], "the metadata in index.json", "an object or a list of pairs")
    return Checkpoint(tensors, Listed((key, _untagged(value)) for key, value in pairs_of(metadata)))


def _object(pairs: list[tuple[str, Any]]) -> Mapping[str, Any]:
    """A program that prints a member for each entry of a header repeats what the header repeats."""
    members = dict(pairs)
    return members if len(members) == len(pairs) else Listed(pairs)


def _entries(tensors: Mapping[str, Any] | list[Any]) -> list[tuple[str, Any]]:
    if isinstance(tensors, Mapping):
        return pairs_of(tensors)
    for number, entry in enumerate(tensors):
        if not isinstance(entry, Mapping) or not isinstance(entry.get("name"), str):
            raise ValueError(f'entry {number} of "tensors" must be an object whose "name" is a string')
    return [(entry["name"], entry) for entry in tensors]


def _pruned(text: str) -> str:
    """The JSON with null in place of whatever is nested too deeply."""
    kept, depth, position = [], 0, 0
    for token in _STRING_OR_BRACKET.finditer(text):
        if token[0] in ("[", "{"):
            depth += 1
            if depth == _KEPT_DEPTH:
                kept.append(text[position : token.start()] + "null")
                position = len(text)
        elif token[0] in ("]", "}"):
            if depth == _KEPT_DEPTH:
                position = token.end()
            depth -= 1
    return "".join(kept) + text[position:]


def read_output(folder: Path, name: object) -> bytes | memoryview:
    try:
        if not isinstance(name, str) or not _is_inside(folder, name):
            raise ValueError("that is no file name inside {out}")
        data = map_file(os.path.join(folder, name))
    except (OSError, ValueError) as error:
        reason = error.strerror if isinstance(error, OSError) else error
        raise ContractError(
            f"the program exited with 0, but {brief(name)} cannot be read: {reason}"
        ) from None
    return data if len(data) >= _MAP_FROM else bytes(data)


def _is_inside(folder: Path, name: str) -> bool:
    """Resolving is a third of a served call's cost, and a plain name needs none."""
    if name == os.path.basename(name) != os.pardir and not os.path.islink(os.path.join(folder, name)):
        return True
    return (folder / name).resolve().is_relative_to(folder.resolve())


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
