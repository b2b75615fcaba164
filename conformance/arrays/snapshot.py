"""Reading what a loader returned, to its end, into plain data that can leave the worker."""

import numbers
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tensorproof.conformance.arrays.reading import from_array
from tensorproof.conformance.core.replies import ContractError
from tensorproof.reference.gguf.values import MAX_ARRAY_DEPTH
from tensorproof.reference.storage.streams import flat_bytes
from tensorproof.reference.tensors import Checkpoint, Tensor
from tensorproof.reference.text import brief, plain_text

_AS_THEY_ARE = {int, float, bool, str, bytes, type(None)}


@dataclass(frozen=True)
class Foreign:
    """Stands for a metadata value that is not plain data."""

    description: str

    def __str__(self) -> str:
        return self.description


@dataclass(frozen=True)
class Snapshot:
    """`metadata` is None if the loader returned tensors alone."""

    tensors: dict[str, Tensor]
    metadata: dict[str, Any] | None


def split_result(result: Any) -> tuple[Mapping[Any, Any], Mapping[Any, Any] | None]:
    """The tensors and the metadata of a hook's result, neither of them read yet."""
    if not isinstance(result, Checkpoint):
        return _mapping(result, "the result", "a mapping of tensors or a Checkpoint"), None
    metadata = {} if result.metadata is None else _mapping(result.metadata, "the metadata", "a mapping")
    return _mapping(result.tensors, "Checkpoint.tensors", "a mapping"), metadata


def take_snapshot(tensors: dict[Any, Any], metadata: Mapping[Any, Any] | None) -> Snapshot:
    copies = {}
    for name, value in tensors.items():
        tensor = view_tensor(name, value)
        copies[plain_name(name)] = replace(tensor, data=None if tensor.data is None else bytes(tensor.data))
    return Snapshot(copies, copy_metadata(metadata))


def copy_metadata(metadata: Mapping[Any, Any] | None) -> dict[str, Any] | None:
    return None if metadata is None else {plain_name(key): _plain(it) for key, it in dict(metadata).items()}


def view_tensor(name: Any, value: Any) -> Tensor:
    """A tensor with a plain dtype and shape, whose data is a flat view of bytes or None."""
    try:
        if not isinstance(value, Tensor):
            return from_array(value)
        dtype = str(int(value.dtype)) if isinstance(value.dtype, numbers.Integral) else value.dtype
        if not isinstance(dtype, str):
            raise ContractError(f"the dtype is a {type(value.dtype).__name__}, not a name such as 'F32'")
        if value.byteorder not in ("little", "big"):
            raise ContractError(f"the byteorder is {brief(value.byteorder)}, not 'little' or 'big'")
        return Tensor(plain_text(dtype), _shape(value.shape), _data(value.data), plain_text(value.byteorder))
    except ContractError as error:
        raise ContractError(f"tensor {brief(name)}: {error}") from None


def plain_name(name: Any) -> str:
    if isinstance(name, str):
        return plain_text(name)
    # No str is right for a name that is not UTF-8, so bytes are as good an answer as any.
    if isinstance(name, bytes) and name.decode(errors="ignore").encode() != name:
        return name.decode(errors="surrogateescape")
    raise ContractError(f"the name {brief(name)} is a {type(name).__name__}, not a str")


def _mapping(value: Any, what: str, wanted: str) -> Mapping[Any, Any]:
    if not hasattr(value, "keys") or not hasattr(value, "__getitem__"):
        raise ContractError(f"{what} is a {type(value).__name__}, not {wanted}")
    return value  # type: ignore[no-any-return]


def _shape(shape: Any) -> tuple[int, ...]:
    try:
        extents = list(shape)
        if all(extent == int(extent) for extent in extents):
            return tuple(map(int, extents))
    except (TypeError, ValueError, OverflowError):
        pass
    raise ContractError(f"the shape {brief(shape)} is no sequence of integers")


def _data(data: Any) -> memoryview | None:
    if data is None:
        return None
    if isinstance(data, np.ndarray) and not data.dtype.hasobject:
        return flat_bytes(data)
    try:
        view = memoryview(data)
    except TypeError:
        raise ContractError(f"the data is a {type(data).__name__}, which is not bytes-like") from None
    return view.cast("B") if view.c_contiguous and view.nbytes else memoryview(view.tobytes())


def _plain(value: Any, depth: int = 0) -> Any:
    if type(value) in _AS_THEY_ARE:
        return value
    if depth > MAX_ARRAY_DEPTH:
        return Foreign("nested too deeply")
    if isinstance(value, np.ndarray | np.generic):
        return _plain(value.tolist(), depth + 1)
    if isinstance(value, list | tuple):
        return [item if type(item) in _AS_THEY_ARE else _plain(item, depth + 1) for item in value]
    if isinstance(value, str):
        return plain_text(value)
    if isinstance(value, numbers.Real):
        return int(value) if isinstance(value, numbers.Integral) else float(value)
    return Foreign(f"a {type(value).__name__}")
