"""Stored tensors as NumPy arrays of their own types, and the fields inside their words."""

from functools import cache
from math import gcd
from typing import Any

import numpy as np

from tensorproof.reference.dtypes.blocks.terms import Array
from tensorproof.reference.dtypes.plain import numpy_type, value_table
from tensorproof.reference.dtypes.table import BY_ARRAY_NAME, DTYPES, find_dtype
from tensorproof.reference.tensors import Tensor


def dtype_of(array: Array) -> str:
    return _name_of(array.dtype)


# NumPy works a dtype's name out anew each time, which is slow for a model of many layers.
@cache
def _name_of(dtype: np.dtype[Any]) -> str:
    return BY_ARRAY_NAME.get(dtype.name, dtype.name)


def as_array(value: Any) -> Array:
    """A view of a `Tensor`, or the value as an array. Pairs of F4 become the bytes that hold them."""
    if not isinstance(value, Tensor):
        array: Array = np.asarray(value)
    elif (dtype := find_dtype(value.dtype)).name == "F4" and value.shape:
        array = np.frombuffer(value.data, np.uint8).reshape(*value.shape[:-1], value.shape[-1] // 2)
    elif dtype.is_block or dtype.bits % 8:
        raise ValueError(f"no scheme stores {dtype.name}")
    else:
        array = np.frombuffer(value.data, numpy_type(dtype.name)).reshape(value.shape)
        array = array if value.byteorder == "little" else array.byteswap()
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def as_tensor(array: Array) -> Tensor:
    return Tensor(dtype_of(array), array.shape, array.tobytes())


def table_of(dtype: str) -> Array:
    """The value of each code of a small float."""
    floats = DTYPES[dtype].floats
    assert floats
    return value_table(floats)


def bytes_of(words: Array) -> Array:
    return np.ascontiguousarray(words).view(np.uint8)


def unpack_fields(words: Array, bits: int) -> Array:
    """The fields of the low-first stream along each row. Fields cross bytes unless `bits` divides 8."""
    data = bytes_of(words)
    if bits == 8:
        return data
    size, count = bits // gcd(bits, 8), 8 // gcd(bits, 8)
    if data.shape[1] % size:
        data = np.pad(data, ((0, 0), (0, -data.shape[1] % size)))
    runs = data.reshape(len(data), -1, size)
    fields = np.empty((*runs.shape[:2], count), np.uint8)
    for index in range(count):
        byte, shift = divmod(index * bits, 8)
        field = runs[..., byte] >> shift
        if shift + bits > 8:
            field |= runs[..., byte + 1] << 8 - shift
        fields[..., index] = field & 2**bits - 1
    return fields.reshape(len(data), -1)
