"""Split GGUF: numbered parts, each a whole file, with the model's metadata in the first."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tensorproof.reference.errors import InvalidFile
from tensorproof.reference.gguf_reader import ALIGNMENT_KEY, QUANTIZATION_KEY, read_gguf
from tensorproof.reference.mapped import StrPath
from tensorproof.reference.parts import Model, Part, disputes_of, read_part
from tensorproof.reference.tensors import Checkpoint, Tensor
from tensorproof.reference.text import brief

NUMBER_KEY, COUNT_KEY, TOTAL_KEY = "split.no", "split.count", "split.tensors.count"
_OWN_KEYS = (NUMBER_KEY, COUNT_KEY, TOTAL_KEY, ALIGNMENT_KEY)
_NAME = re.compile(r"(.*)-([0-9]{5})-of-([0-9]{5})\.gguf", re.DOTALL)


def part_name(prefix: str, number: int, count: int) -> str:
    """`number` counts from 0, as `split.no` does."""
    return f"{prefix}-{number + 1:05}-of-{count:05}.gguf"


def load_gguf_split(path: StrPath) -> Checkpoint:
    """Map every part of the set that this file belongs to. A bad set raises `InvalidFile`."""
    return read_split(Path(path)).checkpoint


def read_split(path: Path) -> Model:
    opened = read_part(path, read_gguf, {})
    count = _number(opened, COUNT_KEY) or 1
    if count <= 1:
        return Model("gguf", (opened,), opened.reading.checkpoint, opened.reading.disputed)
    parts = [opened if it == path else _read_sibling(it, count) for it in _paths(path, count)]
    for number, part in enumerate(parts):
        if (stored := _number(part, NUMBER_KEY)) not in (number, None):
            raise InvalidFile("split.wrong-number", 0, f"{NUMBER_KEY} is {stored}, not {number}", part.path)
    tensors, first, later = _join(parts), _metadata(parts[0]), [_metadata(part) for part in parts[1:]]
    if (total := _number(parts[0], TOTAL_KEY)) not in (len(tensors), None):
        reason = f"{TOTAL_KEY} is {total:,}, but the parts hold {len(tensors):,}"
        raise InvalidFile("split.total-mismatch", 0, reason, parts[0].path)
    touched = {
        "split.open-second": parts[0] is not opened,
        "split.no-total": total is None,
        "split.later-no-number": any(NUMBER_KEY not in it for it in later),
        "split.later-count-differs": any(it.get(COUNT_KEY, count) != count for it in later),
        "split.later-metadata": any(
            key not in _OWN_KEYS and value != first.get(key, value)
            for it in later
            for key, value in it.items()
        ),
    }
    disputed = disputes_of(parts) | {rule: 0 for rule, it in touched.items() if it}
    if QUANTIZATION_KEY in first:
        disputed.pop("gguf.block.no-quant-version", None)
    return Model("gguf", tuple(parts), Checkpoint(tensors, first), disputed)


def _metadata(part: Part) -> Mapping[str, Any]:
    return part.reading.checkpoint.metadata or {}


def _number(part: Part, key: str) -> int | None:
    value = _metadata(part).get(key)
    if value is not None and (type(value) is not int or value < 0):
        raise InvalidFile("split.wide-key-types", 0, f"{key} is {brief(value)}, which is no count", part.path)
    return value


def _paths(path: Path, count: int) -> list[Path]:
    name = _NAME.fullmatch(path.name)
    if name is None or not 1 <= int(name[2]) <= int(name[3]):
        reason = f"it is one of {count:,} parts, so its name must end like {part_name('', 0, count)}"
        raise InvalidFile("split.renamed", 0, reason, path)
    if int(name[3]) != count:
        reason = f"its name says {int(name[3]):,} parts, but {COUNT_KEY} says {count:,}"
        raise InvalidFile("split.count-vs-name", 0, reason, path)
    return [path.with_name(part_name(name[1], number, count)) for number in range(count)]


def _read_sibling(path: Path, count: int) -> Part:
    if not path.is_file():
        raise InvalidFile("split.missing-part", 0, f"this one of the {count:,} parts is missing", path)
    return read_part(path, read_gguf, {"gguf.cut": "split.truncated-part"})


def _join(parts: list[Part]) -> dict[str, Tensor]:
    tensors: dict[str, Tensor] = {}
    for part in parts:
        for name, tensor in part.reading.checkpoint.tensors.items():
            if tensors.setdefault(name, tensor) is not tensor:
                reason = f"an earlier part also holds {brief(name)}"
                raise InvalidFile("split.duplicate-tensor", 0, reason, part.path)
    return tensors
