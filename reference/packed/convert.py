"""Streaming a GGUF model or a packed checkpoint to plain floats, within a memory budget."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import partial
from math import prod
from pathlib import Path

import numpy as np

from tensorproof.reference.chunking import CantChunk, Chunkable, Plan, StoredTensor, plan
from tensorproof.reference.dtypes.blocks.terms import Array
from tensorproof.reference.dtypes.plain import numpy_type
from tensorproof.reference.dtypes.table import DTYPES
from tensorproof.reference.packed.checkpoint import read_checkpoint
from tensorproof.reference.packed.fetching import Fetcher
from tensorproof.reference.safetensors.writer import save_safetensors
from tensorproof.reference.storage.mapped import StrPath
from tensorproof.reference.tensors import Streamed, Tensor
from tensorproof.reference.text import brief

# Values are cast and written so many at a time, in the room that the decoder's scratch has left.
_PIECE_ELEMENTS = 2**14
# Larger chunks are no faster.
_AMPLE = 2**25


class WrongRequest(ValueError):
    """The conversion was asked for something that makes no sense."""


@dataclass(frozen=True)
class _Job:
    """`source` is called again for the writing: a model may have too many layers to keep them all."""

    dtype: str
    shape: tuple[int, ...]
    source: Callable[[], Chunkable]
    plan: Plan
    is_copied: bool


class Conversion:
    """Everything is checked and planned on construction, before anything is written.

    Floats and block types become `dtype`, and other tensors are copied. `only` has globs of tensor names.
    """

    def __init__(self, path: StrPath, dtype: str, budget: int, only: Sequence[str] = ()) -> None:
        self._checkpoint = checkpoint = read_checkpoint(path)
        self._fetch, self._dtype, self._budget = Fetcher(checkpoint.model), dtype, budget
        # By tensor: how many finite values `dtype` could not hold, and how many decode to NaN or infinity.
        self.overflows, self.non_finite = Counter[str](), Counter[str]()
        layers = {layer.name: layer for layer in checkpoint.layers}
        chosen = _chosen([*layers, *checkpoint.plain], only)
        # A square stack of experts does not show the order of its axes, but its neighbour does.
        names, modules = set(chosen), {layers[name].group.module for name in chosen if name in layers}
        for layer in checkpoint.layers:
            if layer.name not in names and layer.group.module in modules:
                layer.read(self._fetch)
        self._jobs = {
            name: self._decoding(name, partial(layers[name].read, self._fetch))
            if name in layers
            else self._plain(name, checkpoint.plain[name])
            for name in chosen
        }

    def __len__(self) -> int:
        return len(self._jobs)

    @property
    def size(self) -> int:
        """The bytes of tensor data that `write` writes."""
        return sum(DTYPES[job.dtype].stored_bytes(job.shape) for job in self._jobs.values())

    @property
    def inputs(self) -> tuple[Path, ...]:
        return self._checkpoint.files

    def write(
        self,
        out: Path,
        advance: Callable[[int], object] = lambda size: None,
        metadata: Mapping[str, str] | None = None,
    ) -> None:
        """`advance` is told the size of each chunk that was written."""
        streams = {
            name: Streamed(job.dtype, job.shape, self._pieces(name, job, advance))
            for name, job in self._jobs.items()
        }
        save_safetensors(out, streams, {"format": "pt", **(metadata or {})})

    def _plain(self, name: str, tensor: Tensor) -> _Job:
        flat = Tensor(tensor.dtype, (prod(tensor.shape),), tensor.data, tensor.byteorder)
        job = self._decoding(name, partial(StoredTensor.of, flat))
        is_copied = tensor.dtype == self._dtype or DTYPES[tensor.dtype].kind not in ("float", "block")
        return _Job(
            tensor.dtype if is_copied else job.dtype, tuple(tensor.shape), job.source, job.plan, is_copied
        )

    def _decoding(self, name: str, source: Callable[[], Chunkable]) -> _Job:
        item = source()
        try:
            # Half the budget leaves room for what the allocator keeps.
            chunks = plan(item, min(self._budget // 2, _AMPLE))
        except CantChunk:
            chunks = self._smallest_plan(name, item)
        return _Job(self._dtype, item.shape, source, chunks, is_copied=False)

    def _smallest_plan(self, name: str, item: Chunkable) -> Plan:
        try:
            return plan(item, self._budget)
        except CantChunk as error:
            raise CantChunk(f"tensor {brief(name)}: {error}") from None

    def _pieces(self, name: str, job: _Job, advance: Callable[[int], object]) -> Iterator[Array]:
        for _, chunk in job.plan.chunks(job.source()):
            if job.is_copied and isinstance(chunk, StoredTensor):
                yield from self._copied(name, job.dtype, chunk.fetched(self._fetch).little_endian())
            else:
                yield from self._cast(name, chunk.fetched(self._fetch).decode().reshape(-1))
            advance(DTYPES[job.dtype].stored_bytes(chunk.shape))

    def _copied(self, name: str, dtype: str, data: Array) -> Iterator[Array]:
        if DTYPES[dtype].kind in ("float", "complex"):
            for piece in _in_pieces(data.reshape(-1).view(numpy_type(dtype))):
                self.non_finite[name] += _count_non_finite(piece)
        yield data

    def _cast(self, name: str, values: Array) -> Iterator[Array]:
        target = numpy_type(self._dtype)
        for piece in _in_pieces(values):
            with np.errstate(all="ignore"):
                cast = piece.astype(target)
                # Every target holds what is below the largest F16.
                if not np.abs(piece).max() < 65504:
                    self.non_finite[name] += (before := _count_non_finite(piece))
                    self.overflows[name] += _count_non_finite(cast) - before
            yield cast


def _in_pieces(values: Array) -> Iterator[Array]:
    return (values[start : start + _PIECE_ELEMENTS] for start in range(0, len(values), _PIECE_ELEMENTS))


def _count_non_finite(values: Array) -> int:
    with np.errstate(all="ignore"):
        return values.size - int(np.count_nonzero(np.isfinite(values)))


def _chosen(names: list[str], globs: Sequence[str]) -> list[str]:
    for glob in globs:
        if not any(fnmatchcase(name, glob) for name in names):
            raise WrongRequest(f"no tensor matches {brief(glob)}; the names are {brief(names)}")
    return [name for name in names if not globs or any(fnmatchcase(name, glob) for glob in globs)]
