"""In the worker: decoding a tensor too large to bring back.

The input repeats one tile of rows, so the output must too. The device compares every tile with the
first. The reference then judges the first and those that differ, since half arithmetic may differ soundly.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from tensorproof.conformance.arrays.buffers import DIRT, GUARD, GUARD_BYTES, boundary_for, trespass_in
from tensorproof.conformance.arrays.device import Runtime
from tensorproof.conformance.core.results import Cause, Finding, Outcome
from tensorproof.conformance.subjects.subject import Subject
from tensorproof.conformance.suites.decode.device.trials import Observation, Trial
from tensorproof.conformance.suites.decode.tasks import Produced, copy_of
from tensorproof.reference.dtypes.blocks.terms import Array
from tensorproof.reference.dtypes.decode import decoded_shape, decoded_type
from tensorproof.reference.dtypes.table import DTYPES
from tensorproof.reference.text import brief

_COMPARED_BYTES = 2**28
# How many of the first and of the last differing tiles the reference judges.
_JUDGED = 3


class Tiles:
    """Equal stretches of device memory between two guards."""

    def __init__(self, trial: Trial, size: int, count: int) -> None:
        self._runtime, self._size = trial.runtime, size
        boundary = boundary_for(trial.declares.alignment)
        memory = self._runtime.allocate_at(size * count + 2 * GUARD_BYTES, -GUARD_BYTES, boundary)
        self._guards = memory[:GUARD_BYTES], memory[GUARD_BYTES + size * count :]
        self.memory = memory[GUARD_BYTES : GUARD_BYTES + size * count]
        for guard in self._guards:
            self._runtime.fill(guard, GUARD)

    def repeat(self, tile: Array) -> None:
        self._runtime.write(self.memory[: self._size], tile.ravel())
        done = self._size
        while step := min(done, len(self.memory) - done):
            self._runtime.copy(self.memory[done : done + step], self.memory[:step])
            done += step

    def holds(self, tile: Array) -> bool:
        first = self._runtime.read(self.memory[: self._size])
        return np.array_equal(first, tile.ravel()) and not _unlike_the_first(
            self._runtime, self.memory, self._size
        )

    def trespass(self, name: str) -> str:
        guards = np.concatenate([self._runtime.read(guard) for guard in self._guards])
        return trespass_in(guards, GUARD_BYTES, GUARD_BYTES, name)


def bytes_needed(trial: Trial, tiles: int) -> int:
    dtype, tile = DTYPES[trial.dtype], trial.rows.array
    item = DTYPES[trial.output].bits // 8 if trial.output else decoded_type(dtype).itemsize
    return tiles * (tile.size + len(tile) * decoded_shape(dtype, tile)[1] * item) + _COMPARED_BYTES


def at_scale(subject: Subject, trial: Trial, tiles: int, suspect: Cause) -> list[Observation] | Finding:
    if bytes_needed(trial, tiles) > trial.runtime.free_bytes():
        return Finding(Outcome.SKIPPED, "the device has too little free memory")
    try:
        return _decode(subject, trial, tiles, suspect)
    except Exception as error:
        # torch's and CuPy's have only the name in common.
        if type(error).__name__ != "OutOfMemoryError":
            raise
        return Finding(Outcome.SKIPPED, "the device has too little memory for the hook's own arrays")


def _decode(subject: Subject, trial: Trial, tiles: int, suspect: Cause) -> list[Observation] | Finding:
    runtime, tile = trial.runtime, trial.rows.array
    shape = (tiles * len(tile), decoded_shape(DTYPES[trial.dtype], tile)[1])
    given = Tiles(trial, tile.size, tiles)
    given.repeat(tile)
    arrays, out = [runtime.view(given.memory, "U8", (shape[0], tile.shape[1]))], None
    if trial.output:
        out = Tiles(trial, DTYPES[trial.output].stored_bytes([len(tile), shape[1]]), tiles)
        runtime.fill(out.memory, DIRT)
        arrays.append(runtime.view(out.memory, trial.output, shape))
    runtime.synchronize()
    returned = subject.hooks[trial.hook](trial.dtype, *arrays)
    runtime.synchronize()
    values = arrays[1] if out else returned
    if not hasattr(values, "shape") or not hasattr(values, "__getitem__"):
        return Finding(Outcome.UNSUPPORTED, f"a {type(values).__name__} cannot be read a part at a time")
    if tuple(values.shape) != shape:
        return Finding(
            Outcome.WRONG_VALUE, f"the result has shape {brief(list(values.shape))}, not {list(shape)}"
        )
    first, *others = _samples(runtime, values, len(tile), suspect)
    trespass = (out.trespass("out") if out else "") or given.trespass("the input")
    trespass = trespass or ("" if given.holds(tile) else "the hook changed its input")
    return [replace(first, produced=replace(first.produced, trespass=trespass)), *others]


def _samples(runtime: Runtime, values: Any, rows: int, suspect: Cause) -> Iterator[Observation]:
    total, columns = values.shape
    tiles = total // rows
    if isinstance(values, runtime.array_type):
        memory = runtime.memory_of(values)
        unlike = _unlike_the_first(runtime, memory, len(memory) // tiles)
    else:
        unlike = [tiles // 4, tiles // 2, tiles - 1]
    for index in dict.fromkeys([0, *unlike[:_JUDGED], *unlike[-_JUDGED:]]):
        start = index * rows
        seen = (
            f"in the {rows} rows from row {start:,} of {total:,}, which begin at element {start * columns:,}"
        )
        yield Observation(Produced(copy_of(values[start : start + rows])), seen, suspect if unlike else None)


def _unlike_the_first(runtime: Runtime, memory: Any, size: int) -> list[int]:
    """Which tiles of `size` bytes differ from the first."""
    tiles, step = len(memory) // size, max(1, _COMPARED_BYTES // size)
    first = runtime.view(memory, "I32", (1, size // 4))
    flags: list[bool] = []
    for start in range(0, tiles, step):
        part = runtime.view(memory[start * size :], "I32", (min(step, tiles - start), size // 4))
        flags += (part != first).any(1).tolist()
    return [index for index, differs in enumerate(flags) if differs]
