"""The quick way through the calls of a case, for as long as each result has the very bits that are expected.

The suite lays inputs and expected results on a tray, and fills the next tray while the worker uses this
one. The worker stops at the first call that ends otherwise, and that reply is judged as any other. So the
hook gets the calls, in the order, that it would get one at a time.

The expected values are never worked out in the worker, where a subject may have changed how floats are
rounded or flushed.
"""

from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import cycle
from math import prod

import numpy as np

from tensorproof.conformance.core.replies import Fault, Refusal
from tensorproof.conformance.suites.base.hook import Hook
from tensorproof.conformance.suites.decode import tasks
from tensorproof.conformance.suites.decode.tasks import Place, Produced, Step
from tensorproof.conformance.worker.tray import Tray
from tensorproof.generators.decode.samples import Rows
from tensorproof.reference.declares import HALVES
from tensorproof.reference.dtypes.blocks.terms import Array
from tensorproof.reference.dtypes.decode import decoded_shape, decoded_type, dequantize, dequantize_into
from tensorproof.reference.dtypes.halves import round_to_half
from tensorproof.reference.dtypes.plain import rounded
from tensorproof.reference.dtypes.records import DType
from tensorproof.reference.dtypes.table import DTYPES

Reply = Produced | Refusal | Fault

# A batch is full with so many calls, or bytes. They are few, since the worker is idle while the first batch
# is made. The count of calls must fit a byte.
_MOST_CALLS = 48
_FULL_BYTES = 2**21
# A line of the cache. Each array starts on one, and the first holds the count of calls.
_LINE = 64


@dataclass
class Batch:
    """Some inputs, each with a step for each output. Without a `tray` they must be sent one at a time."""

    inputs: list[tuple[Rows, dict[str, Step]]]
    size: int
    tray: Tray | None = None


class Runner:
    """Makes the calls of one batch. They must be asked for in order, but some may be left out."""

    def __init__(self, hook: Hook, dtype: DType, batch: Batch) -> None:
        self._hook, self._dtype, self._tray = hook, dtype, batch.tray
        self._steps = [step for _, steps in batch.inputs for step in steps.values()]
        self._numbers = {step: number for number, step in enumerate(self._steps)}
        self._replies: dict[Step, Reply | None] = {}
        self._reach = len(self._steps)

    def has_made(self, step: Step) -> bool:
        """Make the call, and perhaps later ones. False if there is no tray that the worker can get at."""
        if step not in self._replies and self._tray:
            self._run_from(self._numbers[step], self._tray)
        return step in self._replies

    def reply_to(self, step: Step) -> Reply | None:
        """None if the result was as expected."""
        return self._replies.pop(step)

    def _run_from(self, first: int, tray: Tray) -> None:
        hook, steps = self._hook, self._steps[first : first + self._reach]
        tray.memory[tasks.CALLS_BEGUN] = 0
        reply = hook.call(
            hook.work,
            tasks.call_steps,
            hook.name,
            self._dtype.name,
            hook.declares,
            tray.path,
            len(tray.memory),
            steps,
        )
        begun = int(tray.memory[tasks.CALLS_BEGUN])
        if not begun and isinstance(reply, Refusal):
            # That was not the hook, so the tray could not be opened.
            self._tray = None
            return
        *earlier, last = steps[: max(begun, 1)]
        self._replies |= dict.fromkeys(earlier) | {last: reply}
        # A subject that is sound but not exact would be sent the same steps again and again.
        self._reach = len(self._steps) if reply is None or earlier else 1


def batches_of(
    dtype: DType, inputs: Iterable[Rows], types: Mapping[str, str], trays: Sequence[Tray]
) -> Generator[Batch, None, None]:
    """`types` has the type of the result to expect for each output. A batch holds until the next is taken.

    The next is made on another thread, so that this one is free to watch the worker.
    """
    plans, turns = _plans(dtype, inputs, types), cycle(trays)

    def make_next(threads: int | None) -> Batch | None:
        batch = next(plans, None)
        return batch and _laid_out(dtype, batch, next(turns), threads)

    # The worker is idle as yet, so its core is free.
    batch = make_next(threads=None)
    with ThreadPoolExecutor(1) as helper:
        while batch:
            coming = helper.submit(make_next, threads=1) if _is_full(batch) else None
            yield batch
            batch = coming.result() if coming else None


def exact_type(dtype: DType) -> str:
    return "F32" if decoded_type(dtype) == np.float32 else dtype.name


def write_expected(dtype: DType, data: Array, results: Mapping[str, Array], threads: int | None = 1) -> None:
    """Fill these flat bytes with the exact values, or their nearest, in each of these types."""
    if (direct := results.get(exact_type(dtype))) is None:
        exact = dequantize(dtype.name, data, threads=threads)
    else:
        exact = direct.view(decoded_type(dtype)).reshape(decoded_shape(dtype, data))
        dequantize_into(dtype.name, data, exact, threads=threads)
    for name, result in results.items():
        if result is direct:
            continue
        values = (exact if exact.dtype == np.float32 else rounded(exact, name)).reshape(-1)
        if name in HALVES:
            round_to_half(values, name, out=result.view(np.uint16))
        else:
            result.view(np.float32)[:] = values


def _is_full(batch: Batch) -> bool:
    return batch.size >= _FULL_BYTES or sum(len(steps) for _, steps in batch.inputs) >= _MOST_CALLS


def _plans(dtype: DType, inputs: Iterable[Rows], types: Mapping[str, str]) -> Iterator[Batch]:
    """Batches whose arrays have places, but are not there yet. All but the last are full."""
    batch = Batch([], _LINE)

    def place(name: str, shape: tuple[int, ...]) -> Place:
        start, size = batch.size, prod(shape) * DTYPES[name].bits // 8
        batch.size += size + _LINE - size % _LINE
        return Place(name, shape, start, start + size)

    for rows in inputs:
        given, shape = place("U8", rows.array.shape), decoded_shape(dtype, rows.array)
        steps = {output: Step(given, rows.view, output, place(name, shape)) for output, name in types.items()}
        batch.inputs.append((rows, steps))
        if _is_full(batch):
            yield batch
            batch = Batch([], _LINE)
    if batch.inputs:
        yield batch


def _laid_out(dtype: DType, batch: Batch, tray: Tray, threads: int | None) -> Batch:
    try:
        tray.reserve(batch.size)
    except OSError:
        return batch
    for rows, steps in batch.inputs:
        first, *_ = steps.values()
        data = first.given.on(tray.memory).reshape(rows.array.shape)
        data[...] = rows.array
        results = {step.expected.dtype: step.expected.on(tray.memory) for step in steps.values()}
        write_expected(dtype, data, results, threads)
    batch.tray = tray
    return batch
