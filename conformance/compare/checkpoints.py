"""Comparing a loader's names and metadata with what the file holds."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tensorproof.conformance.arrays.listed import Listed
from tensorproof.conformance.arrays.snapshot import Foreign, Snapshot
from tensorproof.conformance.compare.causes.metadata_causes import metadata_cause
from tensorproof.conformance.compare.headers import Header
from tensorproof.conformance.compare.offsets import compare_offsets
from tensorproof.conformance.compare.tensors import compare_tensor
from tensorproof.conformance.core.results import PASSED, Finding, Outcome, worst
from tensorproof.generators.builders.image import Expected
from tensorproof.reference.declares import Declares
from tensorproof.reference.text import brief, counted

# Stands for a metadata value that has no single right reading.
UNSETTLED = object()
_KEY = "metadata key"


def compare_checkpoint(
    want: Expected, got: Snapshot, declares: Declares, file: bytes, headers: Sequence[Header] = ()
) -> Finding:
    """Offsets are compared if the `headers` of the input are given."""
    readings = (want, *want.alternatives)
    findings = [_compare_reading(reading, got, declares, file, headers) for reading in readings]
    return next((it for it in findings if not it.outcome.fails()), findings[0])


def _compare_reading(
    want: Expected, got: Snapshot, declares: Declares, file: bytes, headers: Sequence[Header]
) -> Finding:
    findings = [compare_names("tensor", want.tensors, got.names, want.partial)]
    for name, tensor in want.tensors.items():
        if name in got.tensors:
            findings.append(compare_tensor(name, tensor, got.tensors[name], declares, file))
    if got.metadata is not None:
        metadata = Listed(got.all_metadata)
        findings.append(compare_metadata(want.metadata, metadata, want.partial or want.more_metadata))
    return worst([*findings, compare_offsets(want.tensors, got.tensors, headers)])


def compare_names(noun: str, want: Collection[str], got: Iterable[str], partial: bool) -> Finding:
    """`got` may have a name several times. The file has each of `want` once."""
    counts = Counter(iter(got))
    kinds = {
        "missing": [name for name in want if name not in counts],
        "not in the file": [] if partial else [name for name in counts if name not in want],
        "listed more than once": [name for name in want if counts[name] > 1],
    }
    parts = [f"{counted(len(names), noun)} {kind}: {brief(names)}" for kind, names in kinds.items() if names]
    symptom = "metadata-keys" if noun == _KEY else "names"
    return Finding(Outcome.WRONG_VALUE, "; ".join(parts), symptom=symptom) if parts else PASSED


def compare_metadata(want: Mapping[str, Any], got: Mapping[str, Any], partial: bool) -> Finding:
    findings = [compare_names(_KEY, want, got, partial)]
    findings += [_compare_entry(key, want[key], got[key]) for key in want if key in got]
    return worst(findings)


def _compare_entry(key: str, want: Any, got: Any) -> Finding:
    finding = _compare_value(f"metadata {brief(key)}", want, got)
    if finding.outcome is not Outcome.WRONG_VALUE:
        return finding
    return replace(finding, symptom="metadata").because(metadata_cause(want, got, _is_right))


def _is_right(want: Any, got: Any) -> bool:
    return _compare_value("", want, got) is PASSED


def _compare_value(place: str, want: Any, got: Any) -> Finding:
    if want is UNSETTLED or _same(want, got):
        return PASSED
    if isinstance(got, Foreign):
        return Finding(Outcome.ADAPTER_ERROR, f"{place} is {got}, not a plain int, float, bool, str or list")
    if not isinstance(want, list) or not isinstance(got, list):
        return Finding(Outcome.WRONG_VALUE, f"{place}: want {brief(want)}, got {brief(got)}").adding(
            first=_first_character(want, got)
        )
    if len(want) != len(got):
        headline = f"{place} has {counted(len(got), 'item')}, not {len(want):,}"
        return Finding(Outcome.WRONG_VALUE, headline, {"want": brief(want), "got": brief(got)})
    if _are_equal_at_a_glance(want, got):
        return PASSED
    for index, (wanted, found) in enumerate(zip(want, got, strict=True)):
        if not _same(wanted, found):
            finding = _compare_value(f"{place}[{index}]", wanted, found)
            if finding is not PASSED:
                return finding
    return PASSED


def _are_equal_at_a_glance(want: list[Any], got: list[Any]) -> bool:
    """A short cut for vocabularies. `==` alone would take True for 1, and -0.0 for 0.0."""
    return {*map(type, want), *map(type, got)} in ({str}, {int}) and want == got


def _first_character(want: Any, got: Any) -> str:
    if not isinstance(want, str) or not isinstance(got, str):
        return ""
    same = next(
        (index for index, pair in enumerate(zip(want, got, strict=False)) if pair[0] != pair[1]), None
    )
    place = min(len(want), len(got)) if same is None else same
    return f"character {place:,}; the lengths are {len(want):,} wanted and {len(got):,} got"


def _same(want: Any, got: Any) -> bool:
    """Whether two single values agree. JSON and JavaScript do not tell 1.0 from 1, so neither do we."""
    if type(want) is float and type(got) in (int, float):
        return _same_float(want, got)
    if type(want) is int and type(got) is float:
        return want == got
    return type(want) is type(got) and not isinstance(want, list) and bool(want == got)


def _same_float(want: float, got: float) -> bool:
    if math.isnan(want) or abs(got) == math.inf or got != got:
        return want == got or (math.isnan(want) and got != got)
    if want == 0:
        return got == 0 and math.copysign(1, want) == math.copysign(1, got)
    # The shortest decimal of an f32, such as 0.1, stands for that f32.
    return want == got or (abs(got) < 3.4028235e38 * (1 + 2**-26) and float(np.float32(got)) == want)
