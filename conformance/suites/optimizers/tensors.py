"""torch's tensors in the worker: laying them out among guards, reading them, and finding those of a state."""

import dataclasses
from collections import Counter
from collections.abc import Iterator, Mapping
from math import prod
from typing import Any

import numpy as np
import torch

from tensorproof.conformance.suites.optimizers.traces import Footprint
from tensorproof.generators.optimizers.runs import Layout, Values
from tensorproof.reference.dtypes.table import DTYPES

# An update would change it, and as a gradient it would change a result.
_GUARD = 0.375
# Elements after a tensor: more than a kernel that rounds up to whole blocks would reach.
_MARGIN = 4096
# Odd, so that the view is aligned to nothing.
_OFFSET = 67
_MAX_DEPTH = 16


def torch_type(dtype: str) -> Any:
    return getattr(torch, str(DTYPES[dtype].array))


def read(tensor: Any) -> Values:
    """A copy on the host, which waits for the device."""
    values: Values = tensor.detach().to("cpu", torch.float32, copy=True).numpy()
    return values


def fill(tensor: Any, values: Values) -> None:
    tensor.detach().copy_(torch.from_numpy(np.array(values, np.float32)))


class Placed:
    """A tensor in one layout, inside memory that is otherwise full of guards."""

    def __init__(self, shape: tuple[int, ...], layout: Layout, dtype: str, device: str) -> None:
        strides, offset = _strides(shape, layout), _OFFSET * (layout == "offset")
        if layout in ("dense", "transposed", "channels-last"):
            self._memory = None
            self.tensor = torch.empty_strided(shape, strides, dtype=torch_type(dtype), device=device)
            return
        size = offset + 2 * prod(shape) + _MARGIN
        self._memory = torch.full((size,), _GUARD, dtype=torch_type(dtype), device=device)
        self._geometry = (shape, strides, offset)
        self.tensor = self._memory.as_strided(*self._geometry)

    def trespasses(self) -> int:
        """How many guards have changed."""
        if self._memory is None:
            return 0
        outside = self._memory.clone()
        outside.as_strided(*self._geometry).fill_(_GUARD)
        return int((outside != _GUARD).sum())


def _strides(shape: tuple[int, ...], layout: Layout) -> tuple[int, ...]:
    dense = tuple(prod(shape[axis + 1 :]) for axis in range(len(shape)))
    match layout:
        case "transposed":
            return 1, shape[0]
        case "channels-last":
            return dense[0], 1, shape[3] * shape[1], shape[1]
        case "padded rows":
            return 2 * shape[1], 1
        case "stepped":
            return tuple(2 * stride for stride in dense)
    return dense


def tensors_in(value: Any, depth: int = 0) -> Iterator[Any]:
    """The plain tensors in containers, in records, and inside subclasses that pose as float32."""
    if depth > _MAX_DEPTH:
        return
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        yield torch.from_numpy(np.array(value))
    elif (members := _members(value)) is not None:
        for member in members:
            yield from tensors_in(member, depth + 1)
    elif isinstance(value, torch.Tensor):
        yield value


def _members(value: Any) -> list[Any] | None:
    if isinstance(value, Mapping):
        return list(value.values())
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, torch.Tensor):
        if hasattr(value, "__tensor_flatten__"):
            return [getattr(value, name) for name in value.__tensor_flatten__()[0]]
        is_subclass = type(value) not in (torch.Tensor, torch.nn.Parameter)
        return [it for it in vars(value).values() if isinstance(it, torch.Tensor) and is_subclass] or None
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return [getattr(value, field.name, None) for field in dataclasses.fields(value)]
    return None if callable(value) else list(getattr(value, "__dict__", {}).values())


def footprint_of(tensors: list[Any]) -> Footprint:
    sizes: Counter[str] = Counter()
    for tensor in tensors:
        if tensor.numel() > 1:
            sizes[_dtype_of(tensor)] += tensor.numel() * tensor.element_size()
    return dict(sorted(sizes.items()))


def scalar_dtypes_of(tensors: list[Any]) -> frozenset[str]:
    return frozenset(_dtype_of(tensor) for tensor in tensors if tensor.numel() == 1)


def _dtype_of(tensor: Any) -> str:
    return str(tensor.dtype).removeprefix("torch.")


def bytes_of(tensors: list[Any]) -> int:
    """A table that several states share counts once."""
    return sum(it.numel() * it.element_size() for it in {id(it): it for it in tensors}.values())
