"""The worker's side of `-m large`. Results are compared where they lie, and only around their marks."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from tensorproof.conformance.arrays.snapshot import plain_name, split_result, view_tensor
from tensorproof.conformance.compare.checkpoints import compare_names
from tensorproof.conformance.compare.offsets import compare_mapped_offsets
from tensorproof.conformance.compare.tensors import compare_tensor
from tensorproof.conformance.core.results import PASSED, Cause, Finding, Outcome, worst
from tensorproof.conformance.subjects.subject import Subject
from tensorproof.generators.cases import GGUF, Format
from tensorproof.generators.loaders.sparse import Marked
from tensorproof.reference.declares import Declares
from tensorproof.reference.dtypes.table import DTYPES
from tensorproof.reference.storage.mapped import map_file
from tensorproof.reference.tensors import Tensor
from tensorproof.reference.text import brief

_MARGIN = 2**16
_CUT = Cause("size-32-bits", "its size was cut to 32 bits")


def load_marked(
    subject: Subject,
    container: Format,
    path: Path,
    files: Sequence[Path],
    wanted: dict[str, Marked],
    declares: Declares,
) -> Finding:
    """`files` are all that the input has."""
    result = subject.hooks[container.hook](path)
    tensors, _ = split_result(result)
    names = [(plain_name(name), name) for name in tensors.keys()]  # noqa: SIM118
    findings = [compare_names("tensor", wanted, (name for name, _ in names), partial=False)]
    found, placed = dict(names), {}
    for name, want in wanted.items():
        if name in found:
            got = view_tensor(name, tensors[found[name]], is_gguf=container.name == GGUF.name)
            findings.append(_compare(name, want, got, declares))
            placed[name] = replace(got, data=None)
            # A lazy loader may copy each tensor, and two need not fit in memory.
            del got
    described = {name: Tensor(want.dtype, want.shape, None) for name, want in wanted.items()}
    finding = compare_mapped_offsets(described, placed, container.name, map(map_file, files))
    return replace(worst([*findings, finding]), aspects=finding.aspects)


def _compare(name: str, want: Marked, got: Tensor, declares: Declares) -> Finding:
    described = Tensor(want.dtype, want.shape, None)
    if declares.header_only or got.data is None:
        return compare_tensor(name, described, replace(got, data=None), declares)
    finding = compare_tensor(name, described, replace(got, data=None), replace(declares, header_only=True))
    if finding.outcome is not Outcome.PASS:
        return finding
    if want.dtype in declares.raw_bytes and DTYPES[got.dtype].kind in ("int", "uint"):
        got = replace(got, dtype=want.dtype)
    if len(got.data) != (size := DTYPES[got.dtype].stored_bytes(want.shape)):
        finding = Finding(
            Outcome.WRONG_VALUE, f"tensor {brief(name)}: there are {len(got.data):,} bytes, not {size:,}"
        )
        return replace(finding, symptom="size").because(_CUT if len(got.data) == size % 2**32 else None)
    differences = (_compare_mark(name, want, got, at, declares) for at in want.marks)
    return next((it for it in differences if it.outcome is not Outcome.PASS), PASSED)


def _compare_mark(name: str, want: Marked, got: Tensor, at: int, declares: Declares) -> Finding:
    stored, returned = DTYPES[want.dtype].bits // 8, DTYPES[got.dtype].bits // 8
    start, end = max(0, at - _MARGIN), min(want.size, at + len(want.marks[at]) + _MARGIN)
    shape = ((end - start) // stored,)
    finding = compare_tensor(
        name,
        Tensor(want.dtype, shape, want.window(start, end)),
        replace(got, shape=shape, data=got.data[start // stored * returned : end // stored * returned]),
        declares,
    )
    return finding.adding(within=f"the {shape[0]:,} elements from number {start // stored:,} on")
