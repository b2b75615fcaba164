"""Sharded safetensors: a folder whose index says which files are the model."""

import errno
import json
import os
import re
from pathlib import Path, PureWindowsPath
from typing import Any

from tensorproof.reference.errors import InvalidFile
from tensorproof.reference.mapped import StrPath, map_file
from tensorproof.reference.parts import Model, Part, disputes_of, read_part
from tensorproof.reference.safetensors_reader import read_safetensors
from tensorproof.reference.tensors import Checkpoint, Tensor
from tensorproof.reference.text import brief, counted

SINGLE = "model.safetensors"
INDEX_SUFFIX = ".safetensors.index.json"
INDEX = f"model{INDEX_SUFFIX}"
MAX_INDEX_BYTES = 2**28
_HUB_INDEX_BYTES = 10 * 2**20
_NUMBERED = re.compile(r".*-\d+-of-\d+\.safetensors")
_RENAMED = {"st.file.empty": "shard.empty-shard-file", "st.file.cut": "shard.truncated-shard"}


def load_safetensors_dir(path: StrPath) -> Checkpoint:
    """Map the shards that the folder's index lists, or its one file. A bad set raises `InvalidFile`."""
    return read_folder(Path(path)).checkpoint


def read_folder(folder: Path) -> Model:
    """The usual names come first. Failing those, one index or one file of any name will do."""
    names = sorted(os.listdir(folder))
    indices = [name for name in names if name.endswith(INDEX_SUFFIX)]
    files = [name for name in names if name.endswith(".safetensors")]
    if INDEX in indices or (len(indices) == 1 and SINGLE not in files):
        return read_index(folder / (INDEX if INDEX in indices else indices[0]))
    if SINGLE in files or (len(files) == 1 and not _NUMBERED.fullmatch(files[0])):
        part = read_part(folder / (SINGLE if SINGLE in files else files[0]), read_safetensors, {})
        return Model("safetensors", (part,), part.reading.checkpoint, part.reading.disputed)
    if files:
        reason = f"there is no {INDEX} to say which of {brief(files)} belong to the model"
        raise InvalidFile("shard.no-index", 0, reason, folder)
    raise InvalidFile("shard.empty-directory", 0, f"there is neither {INDEX} nor {SINGLE}", folder)


def read_index(path: Path) -> Model:
    file = map_file(path)
    index = _parse(path, file)
    homes: dict[str, str] = index["weight_map"]
    parts = {name: _read_shard(path, name) for name in sorted(set(homes.values()))}
    held = {name: part.reading.checkpoint.tensors for name, part in parts.items()}
    tensors: dict[str, Tensor] = {name: it for shard in held.values() for name, it in shard.items()}
    if absent := [name for name in homes if name not in tensors]:
        reason = f"no shard holds {counted(len(absent), 'listed tensor')}: {brief(absent)}"
        raise InvalidFile("shard.listed-tensor-absent", 0, reason, path)
    tensors |= {name: held[home][name] for name, home in homes.items() if name in held[home]}
    summary = index.get("metadata")
    total = summary.get("total_size") if isinstance(summary, dict) else None
    touched = {
        "shard.index-huge": len(file) > _HUB_INDEX_BYTES,
        "shard.no-metadata": summary is None,
        "shard.total-size-wrong": total not in (None, sum(len(it.data) for it in tensors.values())),
        "shard.subdirectory": any(len(Path(name).parts) > 1 for name in parts),
        "shard.index-and-single": SINGLE not in parts and path.with_name(SINGLE).exists(),
        "shard.unlisted-tensor": len(tensors) > len(homes),
        "shard.wrong-shard": any(name not in held[home] for name, home in homes.items()),
        "shard.dup-across-shards": sum(map(len, held.values())) > len(tensors),
    }
    disputed = disputes_of(list(parts.values())) | {rule: 0 for rule, it in touched.items() if it}
    metadata = next(iter(parts.values())).reading.checkpoint.metadata
    return Model("safetensors", tuple(parts.values()), Checkpoint(tensors, metadata), disputed, path)


def _parse(path: Path, file: memoryview) -> dict[str, Any]:
    if len(file) > MAX_INDEX_BYTES:
        reason = f"the index has {len(file):,} bytes; the limit is {MAX_INDEX_BYTES >> 20} MiB"
        raise InvalidFile("shard.index-huge", MAX_INDEX_BYTES, reason, path)
    try:
        index = json.loads(bytes(file))
    except (ValueError, RecursionError) as error:
        offset = error.pos if isinstance(error, json.JSONDecodeError) else 0
        raise InvalidFile("shard.index-cut", offset, f"the index is no JSON: {error}", path) from None
    if not isinstance(index, dict):
        raise InvalidFile("shard.index-not-object", 0, "the index is no JSON object", path)
    if not isinstance(index.get("weight_map"), dict):
        raise InvalidFile("shard.no-weight-map", 0, "the index has no weight_map object", path)
    if not index["weight_map"]:
        raise InvalidFile("shard.empty-map", 0, "the weight_map is empty", path)
    for name, home in index["weight_map"].items():
        if not isinstance(home, str) or not home.isprintable():
            reason = f"{brief(name)} maps to {brief(home)}, which is no file name"
            raise InvalidFile("shard.map-value-number", 0, reason, path)
    return index


def _read_shard(index: Path, name: str) -> Part:
    """The name must stay in the folder. A link may leave it, as all do in the Hub's cache."""
    written = PureWindowsPath(name)
    if written.anchor or ".." in written.parts:
        rule = "shard.absolute-path" if written.anchor else "shard.parent-path"
        raise InvalidFile(rule, 0, f"the shard {brief(name)} lies outside the folder", index)
    try:
        return read_part(index.parent / name, read_safetensors, _RENAMED)
    except OSError as error:
        if error.errno not in (errno.ENOENT, errno.ENOTDIR, errno.EISDIR, errno.ENAMETOOLONG):
            raise
        raise InvalidFile("shard.missing-shard", 0, f"the shard {brief(name)} is missing", index) from None
