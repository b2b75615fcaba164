"""DLPack import of the dtypes that NumPy lacks, by relabelling them as unsigned integers."""

import ctypes
from typing import Any

import numpy as np
from numpy.typing import NDArray

_UNSIGNED = 1
_CPU = 1
_ARRAY_NAMES = {
    4: "bfloat16",
    10: "float8_e4m3fn",
    11: "float8_e4m3fnuz",
    12: "float8_e5m2",
    13: "float8_e5m2fnuz",
    14: "float8_e8m0fnu",
}
# Where DLTensor starts inside each kind of capsule, and where its type code lies inside that.
_POINTER = ctypes.sizeof(ctypes.c_void_p)
_TENSOR_OFFSETS = {b"dltensor": 0, b"dltensor_versioned": 8 + 2 * _POINTER + 8}
_TYPE_CODE_OFFSET = _POINTER + 12

_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _Relabelled:
    def __init__(self, source: Any) -> None:
        self.source = source
        self.array_name: str | None = None

    def __dlpack_device__(self) -> tuple[int, int]:
        return _CPU, 0

    def __dlpack__(self, **options: Any) -> Any:
        if hasattr(self.source, "__dlpack_device__") and self.source.__dlpack_device__()[0] != _CPU:
            options["dl_device"] = (_CPU, 0)
        capsule = self.source.__dlpack__(**options)
        kind = _capsule_name(capsule)
        address = _capsule_pointer(capsule, kind) + _TENSOR_OFFSETS[kind] + _TYPE_CODE_OFFSET
        code = ctypes.c_uint8.from_address(address)
        if code.value in _ARRAY_NAMES:
            self.array_name, code.value = _ARRAY_NAMES[code.value], _UNSIGNED
        return capsule


def import_as_codes(value: Any) -> tuple[NDArray[Any], str | None]:
    """The array, and the true name of its dtype if it came as unsigned codes."""
    relabelled = _Relabelled(value)
    array = np.from_dlpack(relabelled)
    return array, relabelled.array_name
