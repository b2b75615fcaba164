"""The worker's side of the loader cases."""

import gc
from pathlib import Path

from tensorproof.conformance.arrays.listed import Listed, pairs_of
from tensorproof.conformance.arrays.snapshot import Snapshot, split_result, take_snapshot
from tensorproof.conformance.subjects.subject import Subject
from tensorproof.generators.builders.series import SHAPE
from tensorproof.generators.cases import GGUF, SPLITS
from tensorproof.reference.safetensors.slices import Index
from tensorproof.reference.tensors import Tensor

GGUF_HOOKS = (GGUF.hook, SPLITS.hook)


def load(subject: Subject, hook: str, path: Path, keeps_odd: bool = False) -> Snapshot:
    result = subject.hooks[hook](path)
    return take_snapshot(*split_result(result), is_gguf=hook in GGUF_HOOKS, keeps_odd=keeps_odd)


def load_odd(subject: Subject, hook: str, path: Path) -> Snapshot:
    """For a file that is not plainly valid, whose odd fields a loader may pass on."""
    return load(subject, hook, path, keeps_odd=True)


def cut(subject: Subject, path: Path, name: str, index: Index) -> Tensor:
    return take_snapshot({name: subject.hooks["slice_safetensors"](path, name, index)}, None).tensors[name]


def load_and_drop(subject: Subject, hook: str, path: Path) -> None:
    load(subject, hook, path)
    gc.collect()


def read_and_drop(subject: Subject, hook: str, path: Path) -> None:
    """A slicer is asked for all but the last row of the tensor `a`."""
    if hook == "slice_safetensors":
        cut(subject, path, "a", (slice(0, SHAPE[0] - 1),))
    else:
        load(subject, hook, path)


def load_two(subject: Subject, hook: str, first: Path, second: Path) -> tuple[Snapshot, Snapshot, Snapshot]:
    """The first file, the second file, and the first file's tensors once more."""
    result = subject.hooks[hook](first)
    mapping, metadata = split_result(result)
    kept, is_gguf = Listed(pairs_of(mapping)), hook in GGUF_HOOKS
    before = take_snapshot(kept, metadata, is_gguf)
    del result, mapping
    gc.collect()
    other = load(subject, hook, second)
    gc.collect()
    return before, other, take_snapshot(kept, metadata, is_gguf)
