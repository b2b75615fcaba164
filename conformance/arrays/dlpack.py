"""Reading a DLPack export. NumPy's own importer lacks BF16, the 8-bit floats and ranks over 64."""

import ctypes as c
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

_CPU = 1
_KINDS = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex"}
_NAMES = {
    6: "bool",
    10: "float8_e4m3fn",
    11: "float8_e4m3fnuz",
    12: "float8_e5m2",
    13: "float8_e5m2fnuz",
    14: "float8_e8m0fnu",
}
# A versioned capsule has its version, two pointers and its flags before the tensor.
_TENSOR_OFFSETS = {b"dltensor": 0, b"dltensor_versioned": 8 + 2 * c.sizeof(c.c_void_p) + 8}

_capsule_name = c.PYFUNCTYPE(c.c_char_p, c.py_object)(("PyCapsule_GetName", c.pythonapi))
_capsule_pointer = c.PYFUNCTYPE(c.c_void_p, c.py_object, c.c_char_p)(("PyCapsule_GetPointer", c.pythonapi))


class _DLTensor(c.Structure):
    _fields_ = (
        ("data", c.c_void_p),
        ("device", c.c_int32 * 2),
        ("ndim", c.c_int32),
        ("code", c.c_uint8),
        ("bits", c.c_uint8),
        ("lanes", c.c_uint16),
        ("shape", c.POINTER(c.c_int64)),
        ("strides", c.POINTER(c.c_int64)),
        ("byte_offset", c.c_uint64),
    )


@dataclass(frozen=True)
class Export:
    array_name: str
    shape: tuple[int, ...]
    data: NDArray[np.uint8]


def read_dlpack(value: Any) -> Export:
    """Raises `BufferError` for an export that cannot be read from here."""
    capsule = _export(value)
    kind = _capsule_name(capsule)
    tensor = _DLTensor.from_address(_capsule_pointer(capsule, kind) + _TENSOR_OFFSETS[kind])
    name = f"{_KINDS[tensor.code]}{tensor.bits}" if tensor.code in _KINDS else _NAMES.get(tensor.code)
    if name is None or tensor.bits % 8 or tensor.lanes != 1 or tensor.device[0] != _CPU:
        raise BufferError(f"DLPack type {tensor.code} on device {tensor.device[0]} cannot be read")
    shape = tuple(tensor.shape[: tensor.ndim])
    if any(extent <= 0 for extent in shape):
        return Export(name, shape, np.empty(0, np.uint8))
    memory: Any = (c.c_uint8 * 1).from_address(tensor.data + tensor.byte_offset)
    memory.owner = capsule
    return Export(name, shape, _strided_bytes(np.frombuffer(memory, np.uint8), tensor, shape))


def _export(value: Any) -> Any:
    on_cpu = not hasattr(value, "__dlpack_device__") or value.__dlpack_device__()[0] == _CPU
    try:
        return value.__dlpack__(max_version=(1, 0), **({} if on_cpu else {"dl_device": (_CPU, 0)}))
    except TypeError:
        return value.__dlpack__()


def _strided_bytes(first: NDArray[np.uint8], tensor: _DLTensor, shape: tuple[int, ...]) -> NDArray[np.uint8]:
    """A view with one more axis, for the bytes of an element, and without the extents of 1."""
    size = tensor.bits // 8
    dense = np.cumprod((1, *shape[:0:-1]))[::-1].tolist()
    strides = tensor.strides[: tensor.ndim] if tensor.strides else dense
    axes = [(extent, stride * size) for extent, stride in zip(shape, strides, strict=False) if extent > 1]
    extents, steps = zip(*axes, (size, 1), strict=True)
    return as_strided(first, extents, steps, writeable=False)
