"""From any library's array to a `Tensor` of its stored bytes. No array library is imported here."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensorproof.conformance.arrays.dlpack import read_dlpack
from tensorproof.conformance.core.replies import ContractError
from tensorproof.reference.dtypes.plain import pack_codes
from tensorproof.reference.dtypes.table import BY_ARRAY_NAME, DTYPES
from tensorproof.reference.storage.streams import flat_bytes
from tensorproof.reference.tensors import Tensor


class ArrayTensor(Tensor):
    """A tensor that the subject gave as an array."""


def from_array(value: Any) -> ArrayTensor:
    """The data is a flat view of bytes, shared with `value` where that is dense."""
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    if isinstance(value, np.ndarray | np.generic):
        return _from_numpy(np.asarray(value))
    if torch and isinstance(value, torch.Tensor):
        return _from_torch(torch, value)
    if cupy and isinstance(value, cupy.ndarray):
        return _from_numpy(value.get())
    if hasattr(value, "__dlpack__") and (imported := _from_dlpack(value)):
        return imported
    if hasattr(value, "__array__") or hasattr(value, "__array_interface__"):
        return _from_numpy(np.asarray(value))
    if (view := _buffer_of(value)) is None:
        raise ContractError(f"a {type(value).__name__} is neither a Tensor nor an array")
    return _from_numpy(np.asarray(view))


def _from_numpy(array: NDArray[Any]) -> ArrayTensor:
    if array.dtype.hasobject:
        raise ContractError("an array of Python objects is no tensor")
    name, data = BY_ARRAY_NAME.get(array.dtype.name, array.dtype.name), flat_bytes(array)
    if name in DTYPES and DTYPES[name].bits < 8:
        # ml_dtypes gives each narrow element a byte of its own.
        data = memoryview(pack_codes(DTYPES[name], np.frombuffer(data, np.uint8)))
    return ArrayTensor(
        name, array.shape, data, {"<": "little", ">": "big"}.get(array.dtype.byteorder, sys.byteorder)
    )


def _from_torch(torch: Any, tensor: Any) -> ArrayTensor:
    array_name, shape = str(tensor.dtype).removeprefix("torch."), tuple(tensor.shape)
    if array_name.endswith("_x2"):
        array_name, shape = array_name.removesuffix("_x2"), (*shape[:-1], 2 * (shape[-1] if shape else 1))
    data: memoryview | None = None if tensor.is_meta else memoryview(b"")
    if tensor.numel() and not tensor.is_meta:
        dense = tensor.detach().cpu().resolve_conj().resolve_neg().contiguous()
        data = memoryview(dense.as_strided((dense.numel(),), (1,)).view(torch.uint8).numpy())
    return ArrayTensor(BY_ARRAY_NAME.get(array_name, array_name), shape, data, sys.byteorder)


def _from_dlpack(value: Any) -> ArrayTensor | None:
    """None if DLPack fails and the value offers another way to its bytes."""
    try:
        export = read_dlpack(value)
    except (BufferError, RuntimeError, TypeError):
        if hasattr(value, "__array__") or _buffer_of(value) is not None:
            return None
        raise
    name = BY_ARRAY_NAME.get(export.array_name, export.array_name)
    return ArrayTensor(name, export.shape, flat_bytes(export.data), sys.byteorder)


def _buffer_of(value: Any) -> memoryview | None:
    try:
        return memoryview(value)
    except TypeError:
        return None
