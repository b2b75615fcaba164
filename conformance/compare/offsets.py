"""Comparing the offsets that a reader reports with where the tensors lie."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from tensorproof.conformance.compare.causes.offset_causes import Reported, offset_cause
from tensorproof.conformance.compare.headers import Entry, Header, entries_by_name, read_headers
from tensorproof.conformance.core.results import PASSED, Finding, Outcome, worst
from tensorproof.reference.tensors import Tensor
from tensorproof.reference.text import brief, counted

# From here on a double rounds whole numbers. No file is that large.
EXACT_LIMIT = 2**53


def has_offset(tensor: Tensor) -> bool:
    return tensor.offset is not None or tensor.relative_offset is not None


def offset_aspects(want: Mapping[str, Tensor], got: Mapping[str, Tensor]) -> dict[str, bool]:
    """Whether every tensor that has bytes came with an offset, and with one that shows the data's start."""
    placed = [got[name] for name, tensor in want.items() if name in got and 0 not in tensor.shape]
    if not placed:
        return {}
    return {
        "offsets": all(map(has_offset, placed)),
        "data-start": all(tensor.offset is not None for tensor in placed),
    }


def compare_offsets(
    want: Mapping[str, Tensor], got: Mapping[str, Tensor], headers: Sequence[Header]
) -> Finding:
    """`want` tells which file's copy is meant, where several files of a set hold one name."""
    placed = (
        (*_holder_of(want[name], copies), got[name])
        for name, copies in entries_by_name(headers).items()
        if name in want and name in got
    )
    return compare_placed(placed, headers)


def compare_mapped_offsets(
    want: Mapping[str, Tensor], got: Mapping[str, Tensor], format_name: str, files: Iterable[memoryview]
) -> Finding:
    """The same for files whose headers are yet to be read, if there is need. The finding has the aspects."""
    headers = read_headers(format_name, files) if any(map(has_offset, got.values())) else ()
    return replace(compare_offsets(want, got, headers), aspects=offset_aspects(want, got))


def compare_placed(placed: Iterable[tuple[Header, Entry, Tensor]], headers: Sequence[Header]) -> Finding:
    """Each tensor comes with the entry that it stands for."""
    reported = [offset for header, entry, tensor in placed for offset in _reported(header, entry, tensor)]
    relative = [offset for offset in reported if not offset.is_absolute]
    absolute = [offset for offset in reported if offset.is_absolute]
    return worst([_compare(relative, headers), _compare(absolute, headers)])


def _holder_of(tensor: Tensor, copies: list[tuple[Header, Entry]]) -> tuple[Header, Entry]:
    for header, entry in copies[:-1]:
        if header.file[header.data_start + entry.relative_offset :][: len(tensor.data)] == tensor.data:
            return header, entry
    return copies[-1]


def _reported(header: Header, entry: Entry, tensor: Tensor) -> Iterator[Reported]:
    # An empty tensor has no first byte, so any offset serves.
    if 0 in entry.shape:
        return
    for is_absolute, got in ((True, tensor.offset), (False, tensor.relative_offset)):
        if got is not None:
            yield Reported(entry.name, header, entry.relative_offset, is_absolute, got)


def _is_right(offset: Reported) -> bool:
    if offset.want < EXACT_LIMIT:
        return offset.got == offset.want
    # It may be rounded, or negative as a signed number, but must not pass for a place in a file.
    return not 0 <= offset.got < EXACT_LIMIT


def _compare(offsets: Sequence[Reported], headers: Sequence[Header]) -> Finding:
    if not (wrong := [offset for offset in offsets if not _is_right(offset)]):
        return PASSED
    first = wrong[0]
    form = "offset" if first.is_absolute else "relative offset"
    headline = f"tensor {brief(first.name)}: the {form} is {first.got:,}, not {first.want:,}"
    finding = Finding(Outcome.WRONG_VALUE, headline, symptom="offset").adding(
        wrong=f"{len(wrong):,} of {counted(len(offsets), form)}",
        data=f"starts at byte {first.header.data_start:,} of the tensor's file",
    )
    return finding.because(offset_cause(offsets, headers))
