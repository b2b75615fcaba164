"""A strict, memory-mapped safetensors reader."""

from typing import Any, NoReturn

from tensorproof.reference.errors import InvalidFile
from tensorproof.reference.mapped import PAGE, Reading, StrPath, map_file
from tensorproof.reference.safetensors_entries import BadMember, Entry, check_text, read_entry, read_metadata
from tensorproof.reference.safetensors_json import JsonHeader, read_header
from tensorproof.reference.tensors import Checkpoint, Tensor
from tensorproof.reference.text import brief, counted

METADATA = "__metadata__"


def load_safetensors(path: StrPath) -> Checkpoint:
    """Check the whole header and map the tensors, unread. A bad file raises `InvalidFile`."""
    return read_safetensors(map_file(path)).checkpoint


def read_safetensors(file: memoryview) -> Reading:
    header = read_header(file)
    disputed = dict(header.disputed)
    entries: dict[str, Entry] = {}
    metadata: dict[str, str] | None = None
    for index, (name, value) in enumerate(header.members):
        try:
            check_text(name)
            if name != METADATA:
                touched = _add_entry(entries, name, value)
            elif metadata is None:
                metadata, touched = ({}, ("st.meta.null",)) if value is None else (read_metadata(value), ())
            else:
                raise BadMember("st.meta.twice", "appears twice")
        except BadMember as error:
            rule, reason = error.args
            raise InvalidFile(rule, header.locate(index), f"{brief(name)}: {reason}") from None
        disputed |= {rule: header.locate(index) for rule in touched if rule not in disputed}
    _check_coverage(header, entries, file)
    data = file[header.data_start :]
    tensors = {name: Tensor(it.dtype.name, it.shape, data[it.begin : it.end]) for name, it in entries.items()}
    return Reading(Checkpoint(tensors, metadata or {}), disputed)


def _add_entry(entries: dict[str, Entry], name: str, value: Any) -> tuple[str, ...]:
    entry = read_entry(value)
    if earlier := entries.get(name):
        if (earlier.begin, earlier.end) != (entry.begin, entry.end):
            rule = "st.name.dup-distinct-ranges"
        else:
            rule = "st.name.dup-identical" if earlier == entry else "st.name.dup-conflicting"
        raise BadMember(rule, "the name appears twice")
    entries[name] = entry
    return entry.disputed


def _check_coverage(header: JsonHeader, entries: dict[str, Entry], file: memoryview) -> None:
    """In order of offset, the ranges must tile the data exactly."""

    def refuse(name: str, rule: str, reason: str) -> NoReturn:
        index = [member for member, _ in header.members].index(name)
        raise InvalidFile(rule, header.locate(index), f"{brief(name)}: {reason}")

    size = len(file) - header.data_start
    covered, previous = 0, None
    for name, entry in sorted(entries.items(), key=lambda item: (item[1].begin, item[1].end)):
        if entry.begin < covered and previous:
            refuse(name, _overlap_rule(previous, entry), "its range overlaps another tensor's")
        if entry.begin > covered:
            rule = _gap_rule(entry, covered, size, header.data_start)
            refuse(
                name, rule, f"its range begins at {entry.begin:,}, but the data before ends at {covered:,}"
            )
        covered, previous = entry.end, entry
    if covered > size and previous:
        reason = f"the file is cut: it lacks {counted(covered - size, 'byte')} of tensor data"
        raise InvalidFile(_cut_rule(previous, size), len(file), reason)
    if covered < size:
        start = header.data_start + covered
        rule = "st.file.trailing-bytes" if any(file[start : start + PAGE]) else "st.file.trailing-zeros"
        reason = f"no tensor claims the last {counted(size - covered, 'byte')}"
        raise InvalidFile(rule if entries else "st.offsets.no-tensors-with-data", start, reason)


def _overlap_rule(previous: Entry, entry: Entry) -> str:
    if entry.begin == entry.end:
        return "st.offsets.empty-inside"
    if (entry.begin, entry.end) == (previous.begin, previous.end):
        return "st.offsets.alias"
    return "st.offsets.contained" if entry.end <= previous.end else "st.offsets.overlap"


def _gap_rule(entry: Entry, covered: int, size: int, data_start: int) -> str:
    if entry.end <= size:
        return "st.offsets.gap" if covered else "st.offsets.gap-first"
    if entry.begin == entry.end:
        return "st.offsets.empty-past-end"
    if entry.begin - covered == data_start:
        return "st.offsets.absolute"
    return "st.offsets.high-bits" if entry.begin % 2**32 == covered else "st.offsets.past-end"


def _cut_rule(last: Entry, size: int) -> str:
    missing = last.end - size
    if size == 0:
        return "st.file.cut-at-data"
    if missing == 1:
        return "st.file.cut-one-byte"
    if 8 * missing == last.dtype.bits:
        return "st.file.cut-one-element"
    return "st.file.cut-pages" if missing > PAGE else "st.file.cut-last-tensor"
