"""Split GGUF: numbered parts, each a whole file, with the model's metadata in the first."""

import re
from contextlib import suppress
from pathlib import Path

from tensorproof.reference.errors import InvalidFile
from tensorproof.reference.gguf.foreign import TYPE_RULE, type_faults
from tensorproof.reference.gguf.reader import ALIGNMENT_KEY, QUANTIZATION_KEY, read_gguf
from tensorproof.reference.gguf.values import Metadata, Value
from tensorproof.reference.storage.faults import STRICT, Faults
from tensorproof.reference.storage.mapped import StrPath
from tensorproof.reference.storage.parts import Model, Part, disputes_of, read_part, whole_model
from tensorproof.reference.tensors import Checkpoint, Tensor
from tensorproof.reference.text import brief

NUMBER_KEY, COUNT_KEY, TOTAL_KEY = "split.no", "split.count", "split.tensors.count"
_KEY_TYPES = {NUMBER_KEY: "u16", COUNT_KEY: "u16", TOTAL_KEY: "i32"}
PART_NAME = re.compile(r"(.*)-([0-9]{5})-of-([0-9]{5})(\.(?i:gguf))", re.DOTALL)


def part_name(prefix: str, number: int, count: int, extension: str = ".gguf") -> str:
    """`number` counts from 0, as `split.no` does."""
    return f"{prefix}-{number + 1:05}-of-{count:05}{extension}"


def load_gguf_split(path: StrPath) -> Checkpoint:
    """Map every part of the set that this file belongs to. A bad set raises `InvalidFile`."""
    return read_split(Path(path)).checkpoint


def read_split(path: Path, faults: Faults = STRICT) -> Model:
    try:
        return _read_model(path, faults)
    except InvalidFile as error:
        if faults.tolerant or not error.rule.startswith(TYPE_RULE):
            raise
        raise _with_every_type(error, path) from None


def _with_every_type(error: InvalidFile, path: Path) -> InvalidFile:
    """A strict reader stops at the first foreign type. Read on, to name them all with their counts."""
    faults = Faults(tolerant=True)
    with suppress(InvalidFile, OSError):
        _read_model(path, faults)
    reasons = [fault.reason for fault in faults.found if fault.rule.startswith(TYPE_RULE)]
    return InvalidFile(error.rule, error.offset, "; ".join(reasons) or error.reason, error.path)


def _read_model(path: Path, faults: Faults) -> Model:
    opened = read_part(path, read_gguf, {}, faults)
    with faults.passing():
        if (count := _number(opened, COUNT_KEY) or 1) > 1:
            return _read_set(opened, _paths(opened, count), faults)
    return whole_model("gguf", opened)


def _read_set(opened: Part, paths: list[Path], faults: Faults) -> Model:
    parts = []
    for number, path in enumerate(paths):
        with faults.passing():
            parts.append(opened if path == opened.path else _read_sibling(path, len(paths), faults))
            if (stored := _number(parts[-1], NUMBER_KEY)) not in (number, None):
                raise _at_key(parts[-1], NUMBER_KEY, "split.wrong-number", f"is {stored}, not {number}")
        if parts:
            _withdraw_types(parts[-1], faults)
    for fault in type_faults((part.path, tensor) for part in parts for tensor in part.reading.foreign):
        faults.add(fault)
    tensors, disputed = _join(parts, faults), disputes_of(parts)
    if not faults.found:
        if (total := _number(parts[0], TOTAL_KEY)) not in (len(tensors), None):
            reason = f"is {total:,}, but the parts hold {len(tensors):,}"
            faults.add(_at_key(parts[0], TOTAL_KEY, "split.total-mismatch", reason))
        disputed |= dict.fromkeys(_disputes(opened, parts), 0)
    if parts[0].path != paths[0] or QUANTIZATION_KEY in parts[0].reading.metadata:
        disputed.pop("gguf.block.no-quant-version", None)
    return Model("gguf", tuple(parts), tensors, disputed)


def _withdraw_types(part: Part, faults: Faults) -> None:
    """A foreign type is one fault of the whole set, not one of each part."""
    places = {(part.path, tensor.type_field) for tensor in part.reading.foreign}
    faults.found[:] = [fault for fault in faults.found if (fault.path, fault.offset) not in places]


def _disputes(opened: Part, parts: list[Part]) -> list[str]:
    first, *later = (part.reading.metadata for part in parts)
    touched = {
        "split.open-second": parts[0] is not opened,
        "split.no-total": TOTAL_KEY not in first,
        "split.wide-key-types": _has_other_widths(parts[0]),
        "split.wide-key-types-later": any(map(_has_other_widths, parts[1:])),
        "split.later-no-number": any(NUMBER_KEY not in it for it in later),
        "split.later-count-differs": any(it.get(COUNT_KEY, len(parts)) != len(parts) for it in later),
        "split.later-metadata": any(
            key not in (*_KEY_TYPES, ALIGNMENT_KEY) and key in first and it[key] != first[key]
            for it in later
            for key in it
        ),
    }
    return [rule for rule, applies in touched.items() if applies]


def _stored(part: Part) -> dict[str, Value]:
    assert isinstance(part.reading.metadata, Metadata)
    return part.reading.metadata.stored


def _has_other_widths(part: Part) -> bool:
    return any(value.type != _KEY_TYPES.get(key, value.type) for key, value in _stored(part).items())


def _at_key(part: Part, key: str, rule: str, reason: str) -> InvalidFile:
    return InvalidFile(rule, _stored(part)[key].start, f"{key} {reason}", part.path)


def _number(part: Part, key: str) -> int | None:
    value = part.reading.metadata.get(key)
    if value is not None and (type(value) is not int or value < 0):
        raise _at_key(part, key, "split.wide-key-types", f"is {brief(value)}, which is no count")
    return value


def _paths(opened: Part, count: int) -> list[Path]:
    name = PART_NAME.fullmatch(opened.path.name)
    if name is None or not 1 <= int(name[2]) <= int(name[3]):
        reason = f"says {count:,} parts, so the file's name must end like {part_name('', 0, count)}"
        raise _at_key(opened, COUNT_KEY, "split.renamed", reason)
    if int(name[3]) != count:
        reason = f"says {count:,} parts, but the file's name says {int(name[3]):,}"
        raise _at_key(opened, COUNT_KEY, "split.count-vs-name", reason)
    return named_parts(opened.path)


def named_parts(path: Path) -> list[Path]:
    """Every part of the set, going by this file's name alone."""
    name = PART_NAME.fullmatch(path.name)
    if name is None:
        return [path]
    count = int(name[3])
    return [path.with_name(part_name(name[1], number, count, name[4])) for number in range(count)]


def missing_part(path: Path, count: int) -> InvalidFile:
    return InvalidFile("split.missing-part", 0, f"this shard, one of {count:,} parts, is missing", path)


def _read_sibling(path: Path, count: int, faults: Faults) -> Part:
    if not path.is_file():
        raise missing_part(path, count)
    return read_part(path, read_gguf, {"gguf.cut": "split.truncated-part"}, faults)


def _join(parts: list[Part], faults: Faults) -> dict[str, Tensor]:
    tensors: dict[str, Tensor] = {}
    for part in parts:
        for name, tensor in part.reading.tensors.items():
            if tensors.setdefault(name, tensor) is not tensor:
                reason = f"an earlier part also holds {brief(name)}"
                faults.add(
                    InvalidFile("split.duplicate-tensor", part.reading.offsets[name], reason, part.path)
                )
    return tensors
