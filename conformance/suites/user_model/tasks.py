"""The worker's side of `--file`. Tensors are compared here, one at a time, and never leave the process."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from tensorproof.conformance.arrays.snapshot import copy_metadata, plain_name, split_result, view_tensor
from tensorproof.conformance.compare.checkpoints import UNSETTLED, compare_metadata, compare_names
from tensorproof.conformance.compare.offsets import compare_mapped_offsets
from tensorproof.conformance.compare.tensors import compare_tensor
from tensorproof.conformance.core.results import PASSED, Finding, worst
from tensorproof.conformance.subjects.subject import Subject
from tensorproof.generators.cases import SHARDS, Format
from tensorproof.reference.declares import Declares
from tensorproof.reference.gguf.reader import ALIGNMENT_KEY
from tensorproof.reference.gguf.splits import COUNT_KEY, NUMBER_KEY, TOTAL_KEY
from tensorproof.reference.models import read_model


def open_model(subject: Subject, container: Format, path: Path) -> tuple[Finding, list[str], int | None]:
    """Compare names and metadata. Also gives the tensors to compare, and the count of keys if any came."""
    model = read_model(path)
    checkpoint = model.checkpoint
    wanted, wanted_metadata = dict(checkpoint.tensors), dict(checkpoint.metadata or {})
    names, keys = len(wanted), len(wanted_metadata)
    if container.name == "gguf":
        wanted = {name: tensor for name, tensor in wanted.items() if _is_settled(name)}
        wanted_metadata = {key: _settle(value) for key, value in wanted_metadata.items() if _is_settled(key)}
    if container.suffix:
        # What describes one file of a set is the loader's own affair.
        keys += 1
        own = (
            tuple(wanted_metadata)
            if container is SHARDS
            else (NUMBER_KEY, COUNT_KEY, TOTAL_KEY, ALIGNMENT_KEY)
        )
        wanted_metadata = {key: value for key, value in wanted_metadata.items() if key not in own}
    result = subject.hooks[container.hook](path)
    tensors, metadata = split_result(result)
    found = {plain_name(name): name for name in tensors.keys()}  # noqa: SIM118
    subject.held = (wanted, tensors, found, result, model, {})
    copied = copy_metadata(metadata)
    findings = [
        compare_names("tensor", wanted, map(plain_name, tensors.keys()), partial=len(wanted) < names),
        PASSED if copied is None else compare_metadata(wanted_metadata, copied, len(wanted_metadata) < keys),
    ]
    return (
        worst(findings),
        [name for name in wanted if name in found],
        None if copied is None else len(wanted_metadata),
    )


def compare_one(subject: Subject, name: str, declares: Declares) -> Finding:
    wanted, tensors, found, _, model, placed = subject.held
    value = tensors[found[name]]
    got = view_tensor(name, value, is_gguf=model.format == "gguf")
    placed[name] = replace(got, data=None)
    return compare_tensor(name, wanted[name], got, declares)


def compare_places(subject: Subject) -> Finding:
    """The offsets of the tensors compared so far. Their cause shows only in all of them together."""
    wanted, _, _, _, model, placed = subject.held
    return compare_mapped_offsets(wanted, placed, model.format, (part.file for part in model.parts))


def _is_settled(text: str) -> bool:
    """Sound GGUF loaders disagree on text with a NUL, or with bytes that are not UTF-8."""
    return "\0" not in text and (text.isascii() or text.encode(errors="ignore").decode() == text)


def _settle(value: Any) -> Any:
    if isinstance(value, list):
        return [_settle(item) for item in value]
    return UNSETTLED if isinstance(value, str) and not _is_settled(value) else value
