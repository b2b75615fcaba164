"""The worker's side of the writer cases."""

from collections.abc import Mapping
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from tensorproof.conformance.arrays.buffers import hand_over
from tensorproof.conformance.arrays.snapshot import Snapshot, split_result, take_snapshot, view_tensor
from tensorproof.conformance.subjects.subject import Subject
from tensorproof.generators.builders.gguf import Typed
from tensorproof.generators.writers.jobs import Job
from tensorproof.generators.writers.views import STEPS
from tensorproof.reference.declares import Declares
from tensorproof.reference.dtypes.table import DTYPES
from tensorproof.reference.gguf.values import VALUE_TYPES
from tensorproof.reference.models import read_model
from tensorproof.reference.tensors import Tensor


@dataclass(frozen=True)
class Saved:
    """The tensors that the writer was given, as they read after it returned."""

    afterwards: Snapshot


def save(subject: Subject, hook: str, path: Path, job: Job, declares: Declares, origin: str = "") -> Saved:
    """With an `origin`, the tensors that the file at `path` holds come from there: "mapped" or "loaded"."""
    bases = {id(it.base): _array(it.base, declares) for it in job.tensors.values()}
    tensors = {name: _view(bases[id(it.base)], it.view, declares) for name, it in job.tensors.items()}
    if origin == "loaded":
        result = subject.hooks[hook.replace("save", "load")](path)
        loaded, is_gguf = dict(split_result(result)[0]), hook == "save_gguf"
        tensors |= {
            name: _over(view_tensor(name, it, is_gguf), declares) if isinstance(it, Tensor) else it
            for name, it in loaded.items()
        }
    elif origin == "mapped":
        tensors |= _mapped(path, declares)
    metadata = None if job.metadata is None else {key: _given(it) for key, it in job.metadata.items()}
    subject.hooks[hook](path, dict(tensors), {"filler": "f" * job.filler} if job.filler else metadata)
    return Saved(take_snapshot(tensors, None))


def _mapped(path: Path, declares: Declares) -> Mapping[str, Any]:
    """A private map, as torch and NumPy make: writable, but backed by the file until written to."""
    reading, file = read_model(path).parts[0].reading, np.asarray(np.memmap(path, mode="c"))
    return {
        name: _over(Tensor(it.dtype, it.shape, file[reading.offsets[name] :][: len(it.data)]), declares)
        for name, it in reading.tensors.items()
    }


def _array(base: Tensor, declares: Declares) -> Any:
    return _over(Tensor(base.dtype, base.shape, bytearray(base.data)), declares)


def _over(tensor: Tensor, declares: Declares) -> Any:
    """An array over the tensor's own memory, or the tensor itself if the library has no such arrays."""
    dtype, shape = DTYPES[tensor.dtype], tuple(tensor.shape)
    is_paired = dtype.bits == 4 and declares.arrays == "torch" and declares.device == "cpu"
    if dtype.is_block or (dtype.bits < 8 and not is_paired):
        return Tensor(dtype.name, shape, bytes(tensor.data))
    codes = np.frombuffer(tensor.data, f"<i{-(-dtype.bits // 8)}")
    codes = codes.reshape((*shape[:-1], shape[-1] // 2) if is_paired else shape)
    if is_paired:
        torch = import_module("torch")
        return torch.from_numpy(codes).view(torch.float4_e2m1fn_x2)
    return hand_over(codes, dtype.name, declares.arrays, declares.device)


def _view(array: Any, view: str, declares: Declares) -> Any:
    step = STEPS[view].torch if declares.arrays == "torch" else STEPS[view].numpy
    assert step
    return step(array)


def _given(value: Any) -> Any:
    """GGUF metadata as the contract has it: NumPy's types give the widths."""
    if not isinstance(value, Typed):
        return value
    if value.type in ("string", "array"):
        return value.value if value.type == "string" else [_given(it) for it in value.value]
    return np.array(
        value.value, bool if value.type == "bool" else np.dtype(f"={VALUE_TYPES[value.type]}").str
    )[()]
