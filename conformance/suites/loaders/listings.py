"""Judging what a reader made of a file that is broken or disputed, where listing it is allowed."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from tensorproof.conformance.arrays.snapshot import Foreign, Snapshot, odd_fields
from tensorproof.conformance.compare.checkpoints import compare_metadata
from tensorproof.conformance.compare.headers import Entry, Header, entries_by_name
from tensorproof.conformance.compare.offsets import EXACT_LIMIT, compare_placed
from tensorproof.conformance.compare.tensors import compare_tensor
from tensorproof.conformance.core.results import PASSED, Finding, worst
from tensorproof.generators.builders.image import Expected
from tensorproof.reference.declares import Declares
from tensorproof.reference.dtypes.table import DTYPES
from tensorproof.reference.tensors import Tensor
from tensorproof.reference.text import brief, counted


def hidden(got: Snapshot, headers: Sequence[Header]) -> str:
    """Say how a listing makes a broken header look sound. Gives nothing if it does not."""
    entries = [entry for header in headers for entry in header.entries]
    tensors_given, keys_given = Counter(got.names), Counter(got.keys)
    counts = [
        ("tensor", name, count, tensors_given[name])
        for name, count in Counter(entry.name for entry in entries).items()
    ]
    for header in headers:
        counts += [("key", key, len(copies), keys_given[key]) for key, copies in header.repeated_keys.items()]
    for noun, name, held, given in counts:
        if held != given:
            listed = {0: "not listed", 1: "listed once"}.get(given, f"listed {given:,} times")
            return f"the {noun} {brief(name)} is described {counted(held, 'time')}, but {listed}"
    for entry in entries:
        if entry.dtype is None and (dtype := got.tensors[entry.name].dtype) in DTYPES:
            return f"the tensor {brief(entry.name)} has an unknown type, but is listed as {dtype}"
    return ""


def compare_listing(got: Snapshot, headers: Sequence[Header], declares: Declares) -> Finding:
    """Compare a listing that hides nothing with the words of the headers."""
    placed, findings = [], []
    for name, held in entries_by_name(headers).items():
        copies = [_without_odd_offsets(tensor) for listed, tensor in got.all_tensors if listed == name]
        # The copies of a name may be listed from either end.
        orders = [
            [(header, entry, tensor) for (header, entry), tensor in zip(held, order, strict=True)]
            for order in (copies, copies[::-1])
        ]
        placed += min(orders, key=lambda order: _compare_entries(order, headers, declares).outcome.fails())
    for header in headers:
        for key, values in header.repeated_keys.items():
            given = [value for listed, value in got.all_metadata if listed == key]
            tries = [compare_metadata({key: values}, {key: order}, False) for order in (given, given[::-1])]
            findings.append(min(tries, key=lambda finding: finding.outcome.fails()))
    return worst([_compare_entries(placed, headers, declares), *findings])


def _compare_entries(
    placed: Sequence[tuple[Header, Entry, Tensor]], headers: Sequence[Header], declares: Declares
) -> Finding:
    findings = [_compare_entry(entry, tensor, declares) for _, entry, tensor in placed]
    return worst([*findings, compare_placed(placed, headers)])


def _compare_entry(entry: Entry, got: Tensor, declares: Declares) -> Finding:
    # Huge extents may be rounded, or be negative as signed numbers.
    if entry.dtype is None or odd_fields(got) or max(entry.shape, default=0) >= EXACT_LIMIT:
        return PASSED
    return compare_tensor(entry.name, entry.described, replace(got, data=None), declares)


def _without_odd_offsets(tensor: Tensor) -> Tensor:
    offsets = (tensor.offset, tensor.relative_offset)
    offset, relative = (None if isinstance(value, Foreign) else value for value in offsets)
    return replace(tensor, offset=offset, relative_offset=relative)


def one_copy_each(got: Snapshot) -> list[Snapshot]:
    """The two ways to take a disputed file's repeats: the last copy of each name, and the first."""
    metadata = None if got.metadata is None else dict(reversed(got.all_metadata))
    return [Snapshot(got.tensors, got.metadata), Snapshot(dict(reversed(got.all_tensors)), metadata)]


def with_odd_fields_read(got: Snapshot, want: Expected, declares: Declares) -> Snapshot:
    """Put the one reading in place of each field that was passed on in the file's odd spelling."""
    tensors = dict(got.tensors)
    for name, tensor in got.tensors.items():
        # A loader that gives no bytes has not loaded the tensor.
        if name in want.tensors and (declares.header_only or tensor.data is not None):
            right = want.tensors[name]
            tensors[name] = replace(
                _without_odd_offsets(tensor),
                dtype=tensor.dtype if tensor.dtype in DTYPES else right.dtype,
                shape=right.shape if isinstance(tensor.shape, Foreign) else tensor.shape,
            )
    return replace(got, tensors=tensors)
