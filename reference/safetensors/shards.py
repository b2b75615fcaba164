"""Sharded safetensors: a folder whose index says which files are the model."""

import errno
import json
import os
import re
from collections.abc import Iterable
from pathlib import Path, PureWindowsPath
from typing import Any

from tensorproof.reference.errors import InvalidFile
from tensorproof.reference.safetensors.reader import read_safetensors
from tensorproof.reference.storage.faults import STRICT, Faults
from tensorproof.reference.storage.mapped import StrPath, map_file
from tensorproof.reference.storage.parts import Model, Part, disputes_of, read_part, whole_model
from tensorproof.reference.tensors import Checkpoint, Tensor
from tensorproof.reference.text import brief, counted

SINGLE = "model.safetensors"
INDEX_SUFFIX = ".safetensors.index.json"
INDEX = f"model{INDEX_SUFFIX}"
# A variant stands on either side of "index", as in model.safetensors.index.fp16.json.
INDEX_NAME = re.compile(r".*\.safetensors(\.[^.]+)?\.index(\.[^.]+)?\.json", re.DOTALL | re.IGNORECASE)
MAX_INDEX_BYTES = 2**28
_HUB_INDEX_BYTES = 10 * 2**20
# A variant is part of the stem or of the ending, as in model-00001-of-00002.fp16.safetensors.
_NUMBERED = re.compile(
    r"(?P<stem>(.*[-_.])?)(?P<number>[0-9]{1,6})(?P<ending>-of-(?P<count>0*[0-9]{1,5})([-_.].*)?\.safetensors)",
    re.DOTALL | re.IGNORECASE,
)
_RENAMED = {"st.file.empty": "shard.empty-shard-file", "st.file.cut": "shard.truncated-shard"}


def load_safetensors_dir(path: StrPath) -> Checkpoint:
    """Map the shards that the folder's index lists, or its one file. A bad set raises `InvalidFile`."""
    return read_folder(Path(path)).checkpoint


def read_folder(folder: Path, faults: Faults = STRICT) -> Model:
    """The usual names come first. Failing those, one index or one file of any name will do."""
    # Hidden files include the `._` twins that macOS leaves on other file systems.
    names = sorted(name for name in os.listdir(folder) if not name.startswith("."))
    indices = [name for name in names if name.endswith(INDEX_SUFFIX)]
    files = [name for name in names if name.endswith(".safetensors")]
    if INDEX in indices or (len(indices) == 1 and SINGLE not in files):
        return read_index(folder / (INDEX if INDEX in indices else indices[0]), faults)
    if SINGLE in files or (len(files) == 1 and not _NUMBERED.fullmatch(files[0])):
        path = folder / (SINGLE if SINGLE in files else files[0])
        return whole_model("safetensors", read_part(path, read_safetensors, {}, faults))
    if not files:
        raise InvalidFile("shard.empty-directory", 0, f"there is neither {INDEX} nor {SINGLE}", folder)
    reason = f"there is no {INDEX} to say which of {brief(files)} belong to the model"
    raise InvalidFile("shard.no-index", 0, reason, folder)


def set_of(name: str) -> tuple[str, str] | None:
    """What the names of one set's shards share: the text before and after the number. None for no shard."""
    match = _NUMBERED.fullmatch(name)
    return (match["stem"], match["ending"]) if match else None


def read_numbered(folder: Path, names: list[str], faults: Faults) -> Model:
    """Read shards of one set that no index lists. Only the numbers in the names show that one is missing."""
    matches = [match for match in map(_NUMBERED.fullmatch, names) if match]
    numbers = {int(match["number"]) for match in matches}
    stem, ending, count = matches[0].group("stem", "ending", "count")
    width = min(len(match["number"]) for match in matches)
    # A set that counts from 0 may end one short of its count.
    wanted = range(int(count)) if 0 in numbers else range(1, int(count) + 1)
    absent = [f"{stem}{number:0{width}}{ending}" for number in wanted if number not in numbers]
    parts = list(_read_shards(folder, sorted([*names, *absent]), faults).values())
    disputed = disputes_of(parts) | {"shard.no-index": 0}
    tensors = _joined(parts)
    if len(tensors) < sum(len(part.reading.tensors) for part in parts):
        disputed["shard.dup-across-shards"] = 0
    return Model("safetensors", tuple(parts), tensors, disputed)


def listed_shards(index: Path) -> set[Path]:
    """The files that an index names. A bad index raises `InvalidFile`."""
    return {index.parent / name for name in set(_parse(index, map_file(index))["weight_map"].values())}


def read_index(path: Path, faults: Faults = STRICT) -> Model:
    file = map_file(path)
    index = _parse(path, file)
    homes: dict[str, str] = index["weight_map"]
    parts = _read_shards(path, sorted(set(homes.values())), faults)
    held = {name: part.reading.tensors for name, part in parts.items()}
    tensors = _joined(parts.values())
    tensors |= {name: held[home][name] for name, home in homes.items() if name in held.get(home, ())}
    disputed = disputes_of(list(parts.values()))
    if faults.found:
        # A damaged set would disagree with its index in every way.
        return Model("safetensors", tuple(parts.values()), tensors, disputed, path)
    absent = [name for name in homes if name not in tensors]
    if absent and not faults.tolerant:
        reason = f"no shard holds {counted(len(absent), 'listed tensor')}: {brief(absent)}"
        raise InvalidFile("shard.listed-tensor-absent", _locate(path, absent[0]), reason, path)
    if not homes and not faults.tolerant:
        raise InvalidFile("shard.empty-map", _locate(path, "weight_map"), "the weight_map is empty", path)
    summary = index.get("metadata")
    total = summary.get("total_size") if isinstance(summary, dict) else None
    size = sum(len(it.data) for it in tensors.values())
    has_rival = path.name == INDEX and SINGLE not in parts and path.with_name(SINGLE).exists()
    # The strings of the index that break each rule.
    culprits = {
        "shard.index-huge": ["weight_map"] * (len(file) > _HUB_INDEX_BYTES),
        "shard.empty-map": ["weight_map"] * (not homes),
        "shard.no-metadata": ["metadata"] * (summary is None),
        "shard.total-size-wrong": ["total_size"] * (total not in (None, size)),
        "shard.subdirectory": [name for name in parts if len(Path(name).parts) > 1],
        "shard.index-and-single": [SINGLE] * has_rival,
        "shard.listed-tensor-absent": absent,
        "shard.unlisted-tensor": [name for name in tensors if name not in homes],
        "shard.wrong-shard": [
            name for name, home in homes.items() if name in tensors and name not in held[home]
        ],
        "shard.dup-across-shards": [
            name for shard in held.values() for name, it in shard.items() if it is not tensors[name]
        ],
    }
    disputed |= {rule: _locate(path, names[0]) for rule, names in culprits.items() if names}
    return Model("safetensors", tuple(parts.values()), tensors, disputed, path)


def _joined(parts: Iterable[Part]) -> dict[str, Tensor]:
    return {name: tensor for part in parts for name, tensor in part.reading.tensors.items()}


def _locate(index: Path, text: str) -> int:
    """Where the index first has this string, or 0."""
    return max(index.read_bytes().find(json.dumps(text).encode()), 0) if index.is_file() else 0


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
    for name, home in index["weight_map"].items():
        if not isinstance(home, str) or not home.isprintable():
            reason = f"{brief(name)} maps to {brief(home)}, which is no file name"
            raise InvalidFile("shard.map-value-number", _locate(path, name), reason, path)
    return index


def _read_shards(source: Path, names: list[str], faults: Faults) -> dict[str, Part]:
    """`source` is the index, or a folder that has none."""
    parts = {}
    for name in names:
        with faults.passing():
            parts[name] = _read_shard(source, name, faults)
    return parts


def _read_shard(source: Path, name: str, faults: Faults) -> Part:
    """The name must stay in the folder. A link may leave it, as all do in the Hub's cache."""
    written = PureWindowsPath(name)
    if written.anchor or ".." in written.parts:
        rule = "shard.absolute-path" if written.anchor else "shard.parent-path"
        raise InvalidFile(
            rule, _locate(source, name), f"the shard {brief(name)} lies outside the folder", source
        )
    try:
        return read_part(
            (source if source.is_dir() else source.parent) / name, read_safetensors, _RENAMED, faults
        )
    except OSError as error:
        if error.errno not in (errno.ENOENT, errno.ENOTDIR, errno.EISDIR, errno.ENAMETOOLONG):
            raise
        reason = f"the shard {brief(name)} is missing"
        raise InvalidFile("shard.missing-shard", _locate(source, name), reason, source) from None
