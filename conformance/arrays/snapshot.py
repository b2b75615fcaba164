"""Reading what a loader returned, to its end, into plain data that can leave the worker."""

import numbers
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from tensorproof.conformance.arrays.listed import Listed, by_name, pairs_of
from tensorproof.conformance.arrays.reading import from_array
from tensorproof.conformance.core.replies import ContractError
from tensorproof.reference.dtypes.table import GGML_DTYPES
from tensorproof.reference.gguf.values import MAX_ARRAY_DEPTH
from tensorproof.reference.storage.streams import flat_bytes
from tensorproof.reference.tensors import Checkpoint, Tensor
from tensorproof.reference.text import brief, plain_text

_AS_THEY_ARE = {int, float, bool, str, bytes, type(None)}
# With its number, this stands for a GGUF type that ggml does not have.
UNKNOWN_TYPE = "type number "


@dataclass(frozen=True)
class Foreign:
    """Stands for a metadata value that is not plain data, or for a tensor or field that cannot be read."""

    description: str

    def __str__(self) -> str:
        return self.description


@dataclass(frozen=True)
class Snapshot:
    """`metadata` is None if the loader returned tensors alone. A repeated name has its last value."""

    tensors: dict[str, Tensor]
    metadata: dict[str, Any] | None
    # The entries that a later one of the same name follows.
    earlier_tensors: tuple[tuple[str, Tensor], ...] = ()
    earlier_metadata: tuple[tuple[str, Any], ...] = ()

    @property
    def all_tensors(self) -> list[tuple[str, Tensor]]:
        return [*self.earlier_tensors, *self.tensors.items()]

    @property
    def all_metadata(self) -> list[tuple[str, Any]]:
        return [*self.earlier_metadata, *(self.metadata or {}).items()]

    @property
    def names(self) -> list[str]:
        return [name for name, _ in self.all_tensors]

    @property
    def keys(self) -> list[str]:
        return [key for key, _ in self.all_metadata]


def split_result(result: Any) -> tuple[Mapping[Any, Any], Mapping[Any, Any] | None]:
    """The tensors and the metadata of a hook's result, neither of them read yet. Their keys may repeat."""
    if not isinstance(result, Checkpoint):
        return by_name(result, "the result", "a mapping of tensors, a list of pairs or a Checkpoint"), None
    wanted = "a mapping or a list of pairs"
    metadata = {} if result.metadata is None else by_name(result.metadata, "the metadata", wanted)
    return by_name(result.tensors, "Checkpoint.tensors", wanted), metadata


def take_snapshot(
    tensors: Mapping[Any, Any],
    metadata: Mapping[Any, Any] | None,
    is_gguf: bool = False,
    keeps_odd: bool = False,
) -> Snapshot:
    """With `keeps_odd`, a field that cannot be read becomes a `Foreign`: it may be the file's own."""
    copies = []
    # Every tensor is fetched before any is read, which shows a buffer that is used again.
    for name, value in pairs_of(tensors):
        tensor = _view_odd(value, is_gguf) if keeps_odd else view_tensor(name, value, is_gguf)
        data = None if tensor.data is None else bytes(tensor.data)
        copies.append((plain_name(name), replace(tensor, data=data)))
    values = pairs_of(copy_metadata(metadata) or {})
    return Snapshot(
        tensors=dict(copies),
        metadata=None if metadata is None else dict(values),
        earlier_tensors=_earlier(copies),
        earlier_metadata=_earlier(values),
    )


def copy_metadata(metadata: Mapping[Any, Any] | None) -> Mapping[str, Any] | None:
    if metadata is None:
        return None
    return Listed((plain_name(key), _plain(value)) for key, value in pairs_of(metadata))


def view_tensor(name: Any, value: Any, is_gguf: bool = False) -> Tensor:
    """A tensor with a plain dtype, shape and offsets, whose data is a flat view of bytes or None."""
    try:
        return _view(value, is_gguf, lambda read: read())
    except ContractError as error:
        raise ContractError(f"tensor {brief(name)}: {error}") from None


def odd_fields(tensor: Tensor) -> list[Foreign]:
    fields: list[object] = [tensor.dtype, tensor.shape, tensor.offset, tensor.relative_offset]
    return [value for value in fields if isinstance(value, Foreign)]


def _view(value: Any, is_gguf: bool, attempt: Callable[[Callable[[], Any]], Any]) -> Tensor:
    """`attempt` reads each of the fields that a header supplies."""
    if isinstance(value, Foreign):
        raise ContractError(str(value))
    if not isinstance(value, Tensor):
        return from_array(value)
    if value.byteorder not in ("little", "big"):
        raise ContractError(f"the byteorder is {brief(value.byteorder)}, not 'little' or 'big'")
    return Tensor(
        attempt(partial(_dtype, value.dtype, is_gguf)),
        attempt(partial(_shape, value.shape)),
        _data(value.data),
        plain_text(value.byteorder),
        offset=attempt(partial(_offset, value.offset, "offset")),
        relative_offset=attempt(partial(_offset, value.relative_offset, "relative_offset")),
    )


def _view_odd(value: Any, is_gguf: bool) -> Tensor:
    viewed = _or_foreign(partial(_view, value, is_gguf, _or_foreign))
    return viewed if isinstance(viewed, Tensor) else Tensor(viewed, viewed, None)


def _or_foreign(read: Callable[[], Any]) -> Any:
    try:
        return read()
    except ContractError as error:
        return Foreign(str(error))


def _earlier(pairs: list[tuple[str, Any]]) -> tuple[tuple[str, Any], ...]:
    last = {name: index for index, (name, _) in enumerate(pairs)}
    return tuple(pair for index, pair in enumerate(pairs) if index < last[pair[0]])


def plain_name(name: Any) -> str:
    if isinstance(name, str):
        return plain_text(name)
    # No str is right for a name that is not UTF-8, so bytes are as good an answer as any.
    if isinstance(name, bytes) and name.decode(errors="ignore").encode() != name:
        return name.decode(errors="surrogateescape")
    raise ContractError(f"the name {brief(name)} is a {type(name).__name__}, not a str")


def _whole_number(value: Any) -> int | None:
    """JSON and JavaScript do not tell 1.0 from 1. A bool is no number."""
    if isinstance(value, numbers.Integral) and not isinstance(value, bool):
        return int(value)
    return int(value) if isinstance(value, float | np.floating) and float(value).is_integer() else None


def _dtype(dtype: Any, is_gguf: bool) -> str:
    """A number, also one written as text, becomes the name of that GGUF type."""
    if isinstance(dtype, str):
        # A type's number has 32 bits, and so at most 10 digits.
        if not (dtype.isascii() and dtype.isdecimal() and len(dtype) <= 10):
            return plain_text(dtype)
        dtype = int(plain_text(dtype))
    if (number := _whole_number(dtype)) is None:
        numbered = " or the number of a GGUF type" * is_gguf
        raise ContractError(f"the dtype is a {type(dtype).__name__}, not a name such as 'F32'{numbered}")
    if not is_gguf:
        return brief(number)
    return GGML_DTYPES[number].name if number in GGML_DTYPES else f"{UNKNOWN_TYPE}{brief(number)}"


def _offset(value: Any, field: str) -> int | None:
    if value is None:
        return None
    if (number := _whole_number(value)) is None:
        raise ContractError(f"the {field} is {brief(value)}, not a whole number of bytes")
    # Python refuses to print far longer numbers.
    if number.bit_length() > sys.float_info.max_exp:
        raise ContractError(f"the {field} has {number.bit_length():,} bits")
    return number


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
