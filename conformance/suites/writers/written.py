"""Judging a written file, by the strict reference reader."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from tensorproof.conformance.arrays.snapshot import take_snapshot
from tensorproof.conformance.compare.causes.shared_causes import BYTE_ORDER, worded
from tensorproof.conformance.compare.causes.tensor_causes import COLUMN_MAJOR
from tensorproof.conformance.compare.checkpoints import compare_checkpoint
from tensorproof.conformance.core.results import PASSED, Cause, Finding, Outcome, worst
from tensorproof.conformance.suites.writers.views import MEMORY_STORED, is_memory_of
from tensorproof.generators.builders.gguf import Typed
from tensorproof.generators.builders.image import Expected
from tensorproof.generators.cases import GGUF, Format
from tensorproof.generators.catalogue import CATALOGUE
from tensorproof.generators.writers.jobs import Job
from tensorproof.reference.declares import Declares
from tensorproof.reference.dtypes.table import DTYPES
from tensorproof.reference.errors import InvalidFile
from tensorproof.reference.gguf.reader import read_gguf
from tensorproof.reference.gguf.values import Metadata, Value
from tensorproof.reference.safetensors.reader import read_safetensors
from tensorproof.reference.storage.mapped import Reading
from tensorproof.reference.text import brief

# The input, and not the writer, is behind these disputed rules.
_ASKED_FOR = (".name.", ".dims.", ".shape.", ".array.", ".block.no-quant-version")


def judge_written(data: bytes, container: Format, job: Job, declares: Declares) -> Finding:
    try:
        reading = (read_gguf if container is GGUF else read_safetensors)(memoryview(data))
    except InvalidFile as error:
        headline = f"saving succeeded, but the file cannot be read: {error}"
        return Finding(Outcome.WRONG_VALUE, headline, symptom="unreadable").because(_broken_rule(error.rule))
    if job.filler:
        headline = "saving succeeded, but the file lacks metadata that did not fit"
        return Finding(Outcome.WRONG_VALUE, headline, symptom="metadata")
    metadata = job.metadata or {}
    want = Expected(
        {name: source.values for name, source in job.tensors.items()},
        {key: it.plain if isinstance(it, Typed) else it for key, it in metadata.items()},
        more_metadata=True,
    )
    # A loader may decode or widen, and say so. A file has no way to.
    for name, tensor in want.tensors.items():
        if (stored := reading.tensors.get(name, tensor).dtype) != tensor.dtype:
            return Finding(
                Outcome.WRONG_VALUE,
                f"tensor {brief(name)} is stored as {stored}, not {tensor.dtype}",
                symptom="dtype",
            )
    finding = compare_checkpoint(
        want, take_snapshot(reading.tensors, reading.metadata), Declares(pads_rank=declares.pads_rank), b""
    )
    if finding.outcome.fails():
        return replace(finding, headline=f"in the file, {finding.headline}").because(
            _view_cause(job, reading, finding)
        )
    return worst([finding, _compare_types(metadata, reading), _judge_layout(reading)])


def _broken_rule(rule: str) -> Cause:
    slug = rule.replace(".", "-").replace("/", "-")
    return Cause(f"breaks-{slug}", f"the writer does not keep to the rule {rule}")


def _view_cause(job: Job, reading: Reading, finding: Finding) -> Cause | None:
    """Every tensor must be its memory, the right ones too. Unswapped bytes are a fault of their own."""
    if not finding.symptom.startswith("values") or finding.cause == BYTE_ORDER:
        return None
    if not all(
        is_memory_of(source, bytes(reading.tensors[name].data)) for name, source in job.tensors.items()
    ):
        return None
    if finding.cause == COLUMN_MAJOR:
        return worded(MEMORY_STORED, f"{MEMORY_STORED.text}: {COLUMN_MAJOR.text}")
    return MEMORY_STORED


def _compare_types(metadata: Mapping[str, Any], reading: Reading) -> Finding:
    if isinstance(reading.metadata, Metadata):
        for key, given in metadata.items():
            if (want := _given_type(given)) != (got := _stored_type(reading.metadata.stored[key])):
                return Finding(
                    Outcome.WRONG_VALUE,
                    f"metadata {brief(key)} is stored as {got}, not as {want}",
                    symptom="metadata-type",
                )
    return PASSED


def _given_type(value: Typed) -> str:
    return f"[{', '.join(map(_given_type, value.value))}]" if value.type == "array" else value.type


def _stored_type(value: Value) -> str:
    return f"[{', '.join(map(_stored_type, value.parts))}]" if value.type == "array" else value.type


def _judge_layout(reading: Reading) -> Finding:
    for rule in reading.disputed:
        if not any(part in rule for part in _ASKED_FOR):
            return Finding(
                Outcome.ADVISORY,
                f"only some loaders accept the file, under {rule}: {CATALOGUE[rule].summary}",
            )
    for name, tensor in reading.tensors.items():
        width = min(DTYPES[tensor.dtype].bits // 8, 8)
        if reading.version is None and len(tensor.data) and reading.offsets[name] % max(width, 1):
            place = f"the {tensor.dtype} tensor {brief(name)} starts at byte {reading.offsets[name]:,}"
            return Finding(Outcome.ADVISORY, f"{place}: valid, but loaders that map it must copy it")
    return PASSED
