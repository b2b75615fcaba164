"""A strict, memory-mapped safetensors reader."""

from functools import cached_property

from tensorproof.reference.errors import InvalidFile
from tensorproof.reference.safetensors.entries import (
    REFUSED_DISPUTES,
    BadMember,
    Entry,
    check_text,
    read_entry,
    read_metadata,
)
from tensorproof.reference.safetensors.header import JsonHeader, read_header
from tensorproof.reference.storage.faults import STRICT, Faults
from tensorproof.reference.storage.mapped import PAGE, Reading, StrPath, map_file
from tensorproof.reference.tensors import Checkpoint, Tensor
from tensorproof.reference.text import brief, counted

METADATA = "__metadata__"


def load_safetensors(path: StrPath) -> Checkpoint:
    """Check the whole header and map the tensors, unread. A bad file raises `InvalidFile`."""
    return read_safetensors(map_file(path)).checkpoint


def read_safetensors(file: memoryview, faults: Faults = STRICT) -> Reading:
    header = read_header(file)
    log, earlier_faults = _Log(header, faults), len(faults.found)
    entries, metadata = _read_members(header, log)
    # The range of a bad entry is unknown, so a hole may be its own.
    _check_coverage(log, entries, file, all_known=len(faults.found) == earlier_faults)
    data = file[header.data_start :]
    return Reading(
        tensors={
            name: Tensor(it.dtype.name, it.shape, data[it.begin : it.end]) for name, it in entries.items()
        },
        offsets={name: header.data_start + it.begin for name, it in entries.items()},
        metadata=metadata,
        disputed=log.disputed,
        data_start=header.data_start,
    )


class _Log:
    """Gives each fault and dispute the name and offset of its member."""

    def __init__(self, header: JsonHeader, faults: Faults) -> None:
        self.header = header
        self.faults = faults
        self.disputed = dict(header.disputed)

    def fault(self, index: int, rule: str, reason: str) -> None:
        name = self.header.members[index][0]
        self.faults.add(InvalidFile(rule, self.header.locate(index), f"{brief(name)}: {reason}"))

    def note(self, index: int, rule: str) -> None:
        if rule in REFUSED_DISPUTES and not self.faults.tolerant:
            self.fault(index, rule, REFUSED_DISPUTES[rule])
        if rule not in self.disputed:
            self.disputed[rule] = self.header.locate(index)

    @cached_property
    def indices(self) -> dict[str, int]:
        return {name: index for index, (name, _) in enumerate(self.header.members)}


def _read_members(header: JsonHeader, log: _Log) -> tuple[dict[str, Entry], dict[str, str]]:
    entries: dict[str, Entry] = {}
    metadata: dict[str, str] | None = None
    for index, (name, value) in enumerate(header.members):
        touched: list[str] = []
        check_text(name, touched)
        try:
            if name != METADATA:
                entries[name] = _only_entry(read_entry(value, touched), entries.get(name), touched)
            elif metadata is None:
                metadata = read_metadata(value, touched)
            else:
                raise BadMember("st.meta.twice", "appears twice")
        except BadMember as error:
            log.fault(index, *error.args)
        else:
            for rule in touched:
                log.note(index, rule)
    return entries, metadata or {}


def _only_entry(entry: Entry, earlier: Entry | None, touched: list[str]) -> Entry:
    if earlier and (earlier.begin, earlier.end) != (entry.begin, entry.end):
        raise BadMember("st.name.dup-distinct-ranges", "the name appears twice")
    if earlier:
        touched.append("st.name.dup-identical" if earlier == entry else "st.name.dup-conflicting")
    return entry


def _check_coverage(log: _Log, entries: dict[str, Entry], file: memoryview, all_known: bool) -> None:
    """In order of offset, the ranges must tile the data exactly."""
    data_start = log.header.data_start
    size = len(file) - data_start
    covered, previous, is_misplaced = 0, None, False
    for name, entry in sorted(entries.items(), key=lambda item: (item[1].begin, item[1].end)):
        if entry.begin == entry.end and (entry.begin < covered or entry.begin > max(covered, size)):
            log.note(
                log.indices[name], f"st.offsets.empty-{'inside' if entry.begin < covered else 'past-end'}"
            )
            continue
        if entry.begin < covered and previous:
            log.fault(
                log.indices[name], _overlap_rule(previous, entry), "its range overlaps another tensor's"
            )
        elif entry.begin > covered and all_known:
            reason = f"its range begins at {entry.begin:,}, but the data before ends at {covered:,}"
            log.fault(log.indices[name], _gap_rule(entry, covered, size, data_start), reason)
            is_misplaced |= entry.end > size
        if entry.end >= covered:
            covered, previous = entry.end, entry
    if covered > size and previous and not is_misplaced:
        reason = f"the file is cut: it lacks {counted(covered - size, 'byte')} of tensor data"
        log.faults.add(InvalidFile(_cut_rule(previous, size), len(file), reason))
    if covered < size and all_known:
        start = data_start + covered
        rule = "st.file.trailing-bytes" if any(file[start : start + PAGE]) else "st.file.trailing-zeros"
        reason = f"no tensor claims the last {counted(size - covered, 'byte')}"
        log.faults.add(InvalidFile(rule if entries else "st.offsets.no-tensors-with-data", start, reason))


def _overlap_rule(previous: Entry, entry: Entry) -> str:
    if (entry.begin, entry.end) == (previous.begin, previous.end):
        return "st.offsets.alias"
    return "st.offsets.contained" if entry.end <= previous.end else "st.offsets.overlap"


def _gap_rule(entry: Entry, covered: int, size: int, data_start: int) -> str:
    if entry.end <= size:
        return "st.offsets.gap" if covered else "st.offsets.gap-first"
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
