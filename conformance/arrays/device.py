"""A GPU as the worker uses it, through the array library that the adapter declares.

"Memory" here is a flat, dense uint8 array of that library. All work goes to the current stream.
"""

import ctypes
import os
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np

from tensorproof.conformance.core.replies import Fault
from tensorproof.conformance.core.results import Execution, Outcome
from tensorproof.reference.declares import Declares
from tensorproof.reference.dtypes.blocks.terms import Array

# Near the top clock of present cards. A delay only has to be long enough.
CYCLES_PER_SECOND = 2 * 10**9
_OPEN: dict[str, "Runtime"] = {}


class NoDevice(Exception):
    """The message says what is missing."""


@dataclass(frozen=True)
class Card:
    name: str
    memory_bytes: int
    l2_bytes: int


class Runtime(ABC):
    card: Card
    array_type: type
    # A stand-in for the library says so of itself.
    is_stand_in = False

    @property
    def execution(self) -> Execution:
        is_real = driver_has_device() and not self.is_stand_in and not is_interpreting()
        return "device" if is_real else "emulated"

    def upload(self, array: Array, dtype: str) -> Any:
        """A dense copy on the device. The items of `array` hold the bits of `dtype`."""
        memory = self.allocate(array.nbytes)
        self.write(memory, np.ascontiguousarray(array).reshape(-1).view(np.uint8))
        return self.view(memory, dtype, array.shape)

    def allocate_at(self, size: int, remainder: int, boundary: int) -> Any:
        """Memory whose address leaves this remainder."""
        memory = self.allocate(size + boundary)
        start = (remainder - self.address(memory)) % boundary
        return memory[start : start + size]

    @abstractmethod
    def allocate(self, size: int) -> Any: ...

    @abstractmethod
    def address(self, memory: Any) -> int: ...

    @abstractmethod
    def view(self, memory: Any, dtype: str, shape: Sequence[int], strides: Sequence[int] = ()) -> Any:
        """An array that starts where `memory` does. Strides are in bytes; without them it is dense."""

    @abstractmethod
    def memory_of(self, array: Any) -> Any:
        """The bytes of one of the library's arrays, copied only if it is not dense."""

    @abstractmethod
    def write(self, memory: Any, data: Array) -> None:
        """Copy host bytes in, and wait for the current stream."""

    @abstractmethod
    def read(self, memory: Any) -> Array:
        """Copy bytes out, and wait for the current stream alone."""

    @abstractmethod
    def fill(self, memory: Any, byte: int) -> None: ...

    @abstractmethod
    def copy(self, target: Any, source: Any) -> None:
        """From memory to memory of the same size, without waiting."""

    @abstractmethod
    def free_bytes(self) -> int:
        """What can be allocated, once the library has given back what it caches."""

    @abstractmethod
    def synchronize(self) -> None:
        """Wait for every stream."""

    @abstractmethod
    def finish_stream(self) -> None:
        """Wait for the current stream alone."""

    @abstractmethod
    def side_stream(self) -> AbstractContextManager[Any]:
        """Make current a new stream that is not ordered with the default one."""

    @abstractmethod
    def default_stream(self) -> AbstractContextManager[Any]: ...

    @abstractmethod
    def delay(self, seconds: float) -> None:
        """Keep the current stream busy for about so long, without waiting."""

    @abstractmethod
    def seconds(self, call: Callable[[], object]) -> float:
        """The time between two events, one on each side of what `call` puts on the current stream."""

    @abstractmethod
    def capture(self, call: Callable[[], object]) -> Callable[[], object]:
        """Record what `call` puts on the current side stream. The result replays it."""


def wants_device(declares: Declares) -> bool:
    """CuPy's arrays are on a GPU whatever `device` says."""
    return declares.device == "cuda" or declares.arrays == "cupy"


def runtime_for(declares: Declares) -> Runtime | None:
    """None if the hooks take arrays on the host. Raises `NoDevice`."""
    return open_runtime(declares.arrays) if wants_device(declares) and declares.arrays != "numpy" else None


def open_runtime(library: str) -> Runtime:
    if library not in _OPEN:
        try:
            module = import_module(f"{__package__}.with_{library}")
        except ImportError as error:
            extra = "cuda13" if library == "cupy" else library
            raise NoDevice(
                f"{library} is not ready ({error}). Run: pip install 'tensorproof[{extra}]'"
            ) from None
        _OPEN[library] = module.RUNTIME()
    return _OPEN[library]


def device_fault() -> Fault | None:
    """A CUDA fault shows late, and then fails every call for as long as the process lives."""
    for runtime in _OPEN.values():
        try:
            runtime.synchronize()
        except Exception as error:
            return Fault(Outcome.CRASH, f"a CUDA fault: {first_line(error)}")
    return None


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__


def is_interpreting() -> bool:
    """Whether Triton kernels run in its interpreter, on the CPU."""
    return "triton" in sys.modules and os.environ.get("TRITON_INTERPRET", "").lower() in ("1", "true", "on")


def driver_has_device() -> bool:
    """The word of NVIDIA's driver itself, which no array library can stand in for."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    count = ctypes.c_int()
    return driver.cuInit(0) == 0 and driver.cuDeviceGetCount(ctypes.byref(count)) == 0 and count.value > 0
