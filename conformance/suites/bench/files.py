"""The workloads of loaders and writers. A file's bytes count once, and it stays in the page cache."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from tensorproof.conformance.arrays.snapshot import split_result, take_snapshot
from tensorproof.conformance.compare.checkpoints import compare_checkpoint, compare_names
from tensorproof.conformance.compare.tensors import compare_tensor
from tensorproof.conformance.core.replies import FaultError
from tensorproof.conformance.core.results import Finding, Outcome, worst
from tensorproof.conformance.suites.bench.sites import Host
from tensorproof.conformance.suites.bench.workload import Prepared, Workload
from tensorproof.generators.bench.cases import FileBench
from tensorproof.generators.builders.gguf import ARCHITECTURE, QUANTIZED
from tensorproof.generators.builders.image import Expected
from tensorproof.generators.cases import GGUF
from tensorproof.reference import save_gguf, save_safetensors
from tensorproof.reference.declares import Declares
from tensorproof.reference.dtypes.table import DTYPES
from tensorproof.reference.errors import InvalidFile
from tensorproof.reference.models import read_model
from tensorproof.reference.tensors import Tensor


def loading(hook: Any, case: FileBench, site: Host, parts: int, path: Path) -> Workload:
    contents = case.make(case.dtype, parts)
    metadata = _required(case) | contents.metadata
    try:
        (save_gguf if case.format == GGUF else save_safetensors)(path, contents.tensors, metadata or None)
    except OSError as error:
        raise FaultError(error) from None
    reads = case.action == "load"

    def load() -> tuple[dict[Any, Any], Any, Any]:
        result = hook(path)
        lazy_tensors, lazy_metadata = split_result(result)
        tensors = dict(lazy_tensors)
        for value in () if site.declares.header_only else tensors.values():
            if reads or not isinstance(value, Tensor):
                site.force(value, reads)
        return tensors, lazy_metadata and dict(lazy_metadata), result

    tensors, found, _ = load()
    expected, size = Expected(contents.tensors, metadata), path.stat().st_size
    got = take_snapshot(tensors, found, is_gguf=case.format == GGUF)
    finding = compare_checkpoint(expected, got, site.declares, b"")
    return Workload(Prepared(finding), load, size, size)


def saving(hook: Any, case: FileBench, site: Host, parts: int, path: Path) -> Workload:
    wanted = case.make(case.dtype, parts).tensors
    codes = f"<u{DTYPES[case.dtype].bits // 8}"
    arrays = {
        name: site.place(np.frombuffer(it.data, codes).reshape(it.shape), it.dtype)
        for name, it in wanted.items()
    }

    def save() -> None:
        hook(path, dict(arrays), _required(case) or None)

    remove = partial(path.unlink, missing_ok=True)
    remove()
    save()
    size = sum(len(it.data) for it in wanted.values())
    return Workload(Prepared(_read_back(path, wanted)), save, size, size, remove)


def _required(case: FileBench) -> dict[str, Any]:
    entries = [ARCHITECTURE, *[QUANTIZED] * DTYPES[case.dtype].is_block] if case.format == GGUF else []
    return {key: value.plain for key, value in entries}


def _read_back(path: Path, wanted: dict[str, Tensor]) -> Finding:
    try:
        found = read_model(path).checkpoint.tensors
    except (InvalidFile, FileNotFoundError) as error:
        return Finding(Outcome.WRONG_VALUE, f"the written file cannot be read: {error}")
    findings = [
        compare_tensor(name, it, found[name], Declares()) for name, it in wanted.items() if name in found
    ]
    return worst([compare_names("tensor", wanted, found, partial=False), *findings])
