"""The device through CuPy."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from typing import Any

import cupy
import ml_dtypes  # noqa: F401  (it teaches NumPy the names of BF16 and the 8-bit floats)
import numpy as np

from tensorproof.conformance.arrays.device import CYCLES_PER_SECOND, Card, NoDevice, Runtime, first_line
from tensorproof.reference.dtypes.blocks.terms import Array
from tensorproof.reference.dtypes.table import DTYPES

_SPIN = """
extern "C" __global__ void spin(long long cycles) {
    const long long start = clock64();
    while (clock64() - start < cycles) {}
}
"""


class CupyRuntime(Runtime):
    def __init__(self) -> None:
        try:
            facts = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.runtime.getDevice())
        except RuntimeError as error:
            raise NoDevice(f"CuPy finds no GPU ({first_line(error)})") from None
        self.card = Card(facts["name"].decode(), facts["totalGlobalMem"], facts["l2CacheSize"])
        self.array_type = cupy.ndarray
        self.is_stand_in = getattr(cupy, "IS_STAND_IN", False)
        self._spin = cupy.RawKernel(_SPIN, "spin")

    def allocate(self, size: int) -> Any:
        return cupy.empty((size,), np.uint8)

    def address(self, memory: Any) -> int:
        return int(memory.data.ptr)

    def view(self, memory: Any, dtype: str, shape: Sequence[int], strides: Sequence[int] = ()) -> Any:
        steps = tuple(strides) if strides and all(shape) else None
        return cupy.ndarray(tuple(shape), np.dtype(DTYPES[dtype].array), memory.data, steps)

    def memory_of(self, array: Any) -> Any:
        dense = array if array.flags.c_contiguous else cupy.ascontiguousarray(array)
        return self.view(dense, "U8", (dense.nbytes,))

    def write(self, memory: Any, data: Array) -> None:
        memory.set(data)
        self.finish_stream()

    def read(self, memory: Any) -> Array:
        data: Array = memory.get()
        return data

    def fill(self, memory: Any, byte: int) -> None:
        memory.data.memset_async(byte, memory.nbytes)

    def copy(self, target: Any, source: Any) -> None:
        target.data.copy_from_device_async(source.data, target.nbytes)

    def free_bytes(self) -> int:
        cupy.get_default_memory_pool().free_all_blocks()
        return int(cupy.cuda.runtime.memGetInfo()[0])

    def synchronize(self) -> None:
        cupy.cuda.runtime.deviceSynchronize()

    def finish_stream(self) -> None:
        cupy.cuda.get_current_stream().synchronize()

    def side_stream(self) -> AbstractContextManager[Any]:
        stream: AbstractContextManager[Any] = cupy.cuda.Stream(non_blocking=True)
        return stream

    def default_stream(self) -> AbstractContextManager[Any]:
        stream: AbstractContextManager[Any] = cupy.cuda.Stream.null
        return stream

    def delay(self, seconds: float) -> None:
        self._spin((1,), (1,), (np.int64(seconds * CYCLES_PER_SECOND),))

    def seconds(self, call: Callable[[], object]) -> float:
        start, end = cupy.cuda.Event(), cupy.cuda.Event()
        start.record()
        call()
        end.record()
        end.synchronize()
        return float(cupy.cuda.get_elapsed_time(start, end)) / 1000

    def capture(self, call: Callable[[], object]) -> Callable[[], object]:
        stream = cupy.cuda.get_current_stream()
        stream.begin_capture()
        try:
            call()
        except BaseException:
            with suppress(RuntimeError):
                stream.end_capture()
            raise
        replay: Callable[[], object] = stream.end_capture().launch
        return replay


RUNTIME = CupyRuntime
