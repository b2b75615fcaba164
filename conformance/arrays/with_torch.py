"""The device through torch."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from math import prod
from typing import Any

import torch

from tensorproof.conformance.arrays.device import CYCLES_PER_SECOND, Card, NoDevice, Runtime
from tensorproof.reference.dtypes.blocks.terms import Array
from tensorproof.reference.dtypes.table import DTYPES


class TorchRuntime(Runtime):
    device = "cuda"

    def __init__(self) -> None:
        if not torch.cuda.is_available():
            raise NoDevice(f"torch {torch.__version__} finds no GPU")
        facts = torch.cuda.get_device_properties(torch.cuda.current_device())
        self.card = Card(facts.name, facts.total_memory, facts.L2_cache_size)
        self.array_type = torch.Tensor

    def allocate(self, size: int) -> Any:
        return torch.empty(size, dtype=torch.uint8, device=self.device)

    def address(self, memory: Any) -> int:
        return int(memory.data_ptr())

    def view(self, memory: Any, dtype: str, shape: Sequence[int], strides: Sequence[int] = ()) -> Any:
        kind = getattr(torch, str(DTYPES[dtype].array))
        if not all(shape):
            return torch.empty(tuple(shape), dtype=kind, device=self.device)
        items = memory[: len(memory) - len(memory) % kind.itemsize].view(kind)
        if not strides:
            return items[: prod(shape)].view(tuple(shape))
        return items.as_strided(tuple(shape), tuple(stride // kind.itemsize for stride in strides))

    def memory_of(self, array: Any) -> Any:
        return array.detach().contiguous().view(-1).view(torch.uint8)

    def write(self, memory: Any, data: Array) -> None:
        if data.size:
            memory.copy_(torch.from_numpy(data if data.flags.writeable else data.copy()))
        self.finish_stream()

    def read(self, memory: Any) -> Array:
        data: Array = memory.to("cpu", copy=True).numpy()
        return data

    def fill(self, memory: Any, byte: int) -> None:
        memory.fill_(byte)

    def copy(self, target: Any, source: Any) -> None:
        target.copy_(source)

    def free_bytes(self) -> int:
        torch.cuda.empty_cache()
        return int(torch.cuda.mem_get_info()[0])

    def synchronize(self) -> None:
        torch.cuda.synchronize()

    def finish_stream(self) -> None:
        torch.cuda.current_stream().synchronize()

    def side_stream(self) -> AbstractContextManager[Any]:
        context: AbstractContextManager[Any] = torch.cuda.stream(torch.cuda.Stream())
        return context

    def default_stream(self) -> AbstractContextManager[Any]:
        context: AbstractContextManager[Any] = torch.cuda.stream(torch.cuda.default_stream())
        return context

    def delay(self, seconds: float) -> None:
        torch.cuda._sleep(int(seconds * CYCLES_PER_SECOND))

    def seconds(self, call: Callable[[], object]) -> float:
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        start.record()
        call()
        end.record()
        end.synchronize()
        return float(start.elapsed_time(end)) / 1000

    def capture(self, call: Callable[[], object]) -> Callable[[], object]:
        graph = torch.cuda.CUDAGraph()
        graph.capture_begin()
        try:
            call()
        except BaseException:
            with suppress(RuntimeError):
                graph.capture_end()
            raise
        graph.capture_end()
        replay: Callable[[], object] = graph.replay
        return replay


RUNTIME = TorchRuntime
