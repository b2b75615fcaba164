"""Any tensor that a writer takes, as little-endian bytes in row-major order, a piece at a time."""

from collections.abc import Iterator
from math import prod
from operator import index
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from tensorproof.reference.dtypes.byteorder import swap_bytes
from tensorproof.reference.dtypes.plain import pack_codes
from tensorproof.reference.dtypes.table import BY_ARRAY_NAME, DTYPES, find_dtype
from tensorproof.reference.tensors import Streamed, Tensor
from tensorproof.reference.text import brief

# A multiple of every block length, and small enough that a huge tensor needs little memory.
CHUNK_ELEMENTS = 2**20


def chunks(tensor: Tensor) -> Iterator[NDArray[np.uint8]]:
    """The tensor's flat bytes in little-endian order, `CHUNK_ELEMENTS` elements at a time."""
    dtype, data = DTYPES[tensor.dtype], memoryview(tensor.data)
    step = dtype.stored_bytes([CHUNK_ELEMENTS])
    for start in range(0, len(data), step):
        chunk = data[start : start + step]
        yield np.frombuffer(chunk if tensor.byteorder == "little" else swap_bytes(dtype, chunk), np.uint8)


def flat_bytes(data: Any) -> memoryview:
    """The bytes of an array or buffer in row-major order, without a copy if they are dense."""
    array = data if isinstance(data, np.ndarray) else np.asarray(memoryview(data))
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).data if array.size else memoryview(b"")


def as_streamed(name: object, value: Any) -> Streamed:
    """Raises `ValueError` or `TypeError`, naming the tensor, for what no file could hold."""
    if not isinstance(name, str):
        raise TypeError(f"the tensor name {brief(name)} is no str")
    try:
        return _checked(value if isinstance(value, Streamed | Tensor) else _of_array(value))
    except (TypeError, ValueError) as error:
        raise type(error)(f"tensor {brief(name)}: {error}") from None


def write_stream(file: BinaryIO, name: str, tensor: Streamed) -> None:
    size, written = DTYPES[tensor.dtype].stored_bytes(tensor.shape), 0
    for chunk in tensor.chunks:
        written += file.write(flat_bytes(chunk))
        if written > size:
            break
    if written != size:
        raise ValueError(f"tensor {brief(name)}: its shape takes {size:,} bytes, but {written:,} came")


def _checked(tensor: Streamed | Tensor) -> Streamed:
    dtype, shape = find_dtype(tensor.dtype), tuple(map(index, tensor.shape))
    if not all(0 <= extent < 2**63 for extent in shape):
        raise ValueError(f"{brief(list(shape))} is no shape")
    if prod(shape[-1:]) % dtype.elements or dtype.stored_bits(shape) % 8:
        raise ValueError(f"the shape {brief(list(shape))} is no whole number of {dtype.name} blocks or bytes")
    if isinstance(tensor, Streamed):
        return Streamed(dtype.name, shape, tensor.chunks)
    data, size = flat_bytes(tensor.data), dtype.stored_bytes(shape)
    if len(data) != size:
        raise ValueError(f"its shape takes {size:,} bytes, but there are {len(data):,}")
    if tensor.byteorder not in ("little", "big"):
        raise ValueError(f"the byteorder is {brief(tensor.byteorder)}, not 'little' or 'big'")
    return Streamed(dtype.name, shape, chunks(Tensor(dtype.name, shape, data, tensor.byteorder)))


def _of_array(value: Any) -> Streamed:
    array = np.asarray(value)
    if array.dtype.name not in BY_ARRAY_NAME:
        raise TypeError(f"no format has a dtype for {array.dtype}")
    return Streamed(BY_ARRAY_NAME[array.dtype.name], array.shape, _array_chunks(array))


def _array_chunks(array: NDArray[Any]) -> Iterator[Any]:
    dtype = DTYPES[BY_ARRAY_NAME[array.dtype.name]]
    source = array.reshape(-1) if array.flags.c_contiguous else array.flat
    for start in range(0, array.size, CHUNK_ELEMENTS):
        part = source[start : start + CHUNK_ELEMENTS]
        # ml_dtypes gives each narrow element a byte of its own.
        if dtype.bits < 8:
            yield pack_codes(dtype, part.view(np.uint8))
        else:
            yield part.astype(part.dtype.newbyteorder("<"), copy=False)
