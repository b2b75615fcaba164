"""Judging a written file, by the strict reference reader."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from tensorproof.conformance.compare_checkpoints import compare_checkpoint
from tensorproof.conformance.outcomes import PASSED, Finding, Outcome, worst
from tensorproof.conformance.worker.snapshot import take_snapshot
from tensorproof.generators.cases import GGUF, Format
from tensorproof.generators.catalogue import CATALOGUE
from tensorproof.generators.gguf.builder import Typed
from tensorproof.generators.image import Expected
from tensorproof.generators.writers.jobs import Job
from tensorproof.reference.declares import Declares
from tensorproof.reference.dtypes import DTYPES
from tensorproof.reference.errors import InvalidFile
from tensorproof.reference.gguf_reader import read_gguf
from tensorproof.reference.gguf_values import Metadata, Value
from tensorproof.reference.mapped import Reading
from tensorproof.reference.safetensors_reader import read_safetensors
from tensorproof.reference.text import brief

# The input, and not the writer, is behind these disputed rules.
_ASKED_FOR = (".name.", ".dims.", ".shape.", ".array.", ".block.no-quant-version")


def judge_written(data: bytes, container: Format, job: Job, declares: Declares) -> Finding:
    try:
        reading = (read_gguf if container is GGUF else read_safetensors)(memoryview(data))
    except InvalidFile as error:
        return Finding(Outcome.WRONG_VALUE, f"saving succeeded, but the file cannot be read: {error}")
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
                Outcome.WRONG_VALUE, f"tensor {brief(name)} is stored as {stored}, not {tensor.dtype}"
            )
    finding = compare_checkpoint(
        want, take_snapshot(reading.tensors, reading.metadata), Declares(pads_rank=declares.pads_rank), b""
    )
    if finding.outcome.fails():
        return replace(finding, headline=f"in the file, {finding.headline}").adding(
            cause=_cause(job, reading)
        )
    return worst([finding, _compare_types(metadata, reading), _judge_layout(reading)])


def _cause(job: Job, reading: Reading) -> str:
    for name, source in job.tensors.items():
        stored = bytes(reading.tensors[name].data) if name in reading.tensors else b""
        if stored and stored != source.values.data and stored in source.base.data:
            return "the memory under the view was stored as it lies, not the view's logical values"
    return ""


def _compare_types(metadata: Mapping[str, Any], reading: Reading) -> Finding:
    if isinstance(reading.metadata, Metadata):
        for key, given in metadata.items():
            if (want := _given_type(given)) != (got := _stored_type(reading.metadata.stored[key])):
                return Finding(
                    Outcome.WRONG_VALUE, f"metadata {brief(key)} is stored as {got}, not as {want}"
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
