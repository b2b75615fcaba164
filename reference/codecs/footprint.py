"""Finding the arrays in a state."""

import dataclasses
import enum
import numbers
from array import array
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any

import numpy as np

from tensorproof.reference.codecs.codec import Codec

MAX_DEPTH = 32
# The most that a Python number needs when it is stored.
SCALAR_BYTES = 8
_BYTES_LIKE = (bytes, bytearray, memoryview, array)
_LABELS = (str, type, np.dtype, enum.Enum, type(None))


class OpaqueState(TypeError):
    """The state holds something that is neither an array, a scalar nor a plain container."""


@dataclass
class Contents:
    arrays: list[Any] = field(default_factory=list)
    scalar_bytes: int = 0

    @property
    def nbytes(self) -> int:
        return sum(map(size_of, self.arrays)) + self.scalar_bytes


def contents_of(codec: Codec, state: Any) -> Contents:
    """What `buffers` gives, or else what is found in plain containers. Raises `OpaqueState`."""
    if codec.buffers:
        state = codec.buffers(state)
        state = list(state) if isinstance(state, Iterator | type({}.values())) else state
    contents = Contents()
    _gather(state, contents, set(), 0)
    return contents


def size_of(buffer: Any) -> int:
    return memoryview(buffer).nbytes if isinstance(buffer, _BYTES_LIKE) else int(buffer.nbytes)


def memory_of(buffers: Iterable[Any]) -> int:
    """The bytes that they occupy. Views of one buffer, and broadcast values, count once."""
    total, end, spans = 0, 0, []
    for buffer in buffers:
        if span := _span(buffer):
            spans.append(span)
        else:
            total += size_of(buffer)
    for start, stop in sorted(spans):
        total += max(stop - max(start, end), 0)
        end = max(end, stop)
    return total


def _span(buffer: Any) -> tuple[int, int] | None:
    """Its first address and the one after its last, where they can be told."""
    if not size_of(buffer):
        return None
    if hasattr(buffer, "data_ptr"):
        last = sum((extent - 1) * step for extent, step in zip(buffer.shape, buffer.stride(), strict=True))
        return buffer.data_ptr(), buffer.data_ptr() + (last + 1) * buffer.element_size()
    if isinstance(buffer, _BYTES_LIKE):
        buffer = np.asarray(memoryview(buffer))
    if not isinstance(buffer, np.ndarray):
        return None
    start = buffer.ctypes.data
    reach = [(extent - 1) * step for extent, step in zip(buffer.shape, buffer.strides, strict=True)]
    return start + sum(min(it, 0) for it in reach), start + sum(max(it, 0) for it in reach) + buffer.itemsize


def _gather(value: Any, contents: Contents, seen: set[int], depth: int) -> None:
    if depth > MAX_DEPTH:
        raise OpaqueState(f"the state is nested more than {MAX_DEPTH} deep")
    if isinstance(value, np.generic | numbers.Number):
        contents.scalar_bytes += value.nbytes if isinstance(value, np.generic) else SCALAR_BYTES
    elif (members := _members(value)) is not None:
        for member in members:
            _gather(member, contents, seen, depth + 1)
    elif _is_array(value):
        # Python shares equal short byte strings, which a stored state would hold twice.
        if id(value) not in seen or isinstance(value, bytes):
            contents.arrays.append(value)
        seen.add(id(value))
    elif not isinstance(value, _LABELS) and type(value).__name__.lower() not in ("dtype", "device"):
        raise OpaqueState(f"the state holds a {type(value).__name__}, which is no array or plain container")


def _members(value: Any) -> Iterable[Any] | None:
    if isinstance(value, Mapping):
        return value.values()
    if isinstance(value, list | tuple):
        return value
    if isinstance(value, SimpleNamespace):
        return vars(value).values()
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return [getattr(value, it.name, None) for it in dataclasses.fields(value)]
    if hasattr(type(value), "__tensor_flatten__"):
        # A torch subclass that poses as float32 and keeps its real tensors inside.
        return [getattr(value, name) for name in value.__tensor_flatten__()[0]]
    return None


def _is_array(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return not value.dtype.hasobject
    kind = type(value)
    if any(base.__module__ == "torch" for base in kind.__mro__):
        # Sparse, quantized and subclassed tensors hold other bytes than their shape says.
        is_plain = kind.__name__ in ("Tensor", "Parameter")
        return is_plain and str(value.layout) == "torch.strided" and not value.is_quantized
    return isinstance(value, _BYTES_LIKE) or (hasattr(kind, "__dlpack__") and hasattr(kind, "nbytes"))
