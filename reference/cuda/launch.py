"""Checking CuPy arrays and starting the kernels on the caller's current stream."""

from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from tensorproof.reference.cuda import source
from tensorproof.reference.declares import PRECISIONS
from tensorproof.reference.dtypes.decode import check_rows, decoded_shape
from tensorproof.reference.dtypes.records import DType
from tensorproof.reference.dtypes.table import DTYPES, find_dtype

_OUTPUTS = {DTYPES[name].array: name for name in PRECISIONS}


def dequantize(dtype: str, data: Any) -> Any:
    """The exact values as float32. `data` is a CuPy uint8 array whose last axis holds whole blocks."""
    record = _checked(dtype, data)
    with data.device:
        out = _cupy().empty(decoded_shape(record, data), np.float32)
        _decode(record, data, out)
    return out


def dequantize_into(dtype: str, data: Any, out: Any) -> None:
    """Fill `out`, which is float32, float16 or bfloat16, rounding to nearest even."""
    record = _checked(dtype, data)
    if not isinstance(out, _cupy().ndarray):
        raise TypeError(f"out must be a CuPy array, not a {type(out).__name__}")
    if out.dtype.name not in _OUTPUTS:
        raise TypeError(f"out is {out.dtype}, but must be one of {', '.join(map(str, _OUTPUTS))}")
    if out.shape != (shape := decoded_shape(record, data)):
        raise ValueError(f"out has shape {out.shape}, but these bytes of {record.name} decode to {shape}")
    if out.device.id != data.device.id:
        raise ValueError(f"out is on device {out.device.id}, but the data is on device {data.device.id}")
    if out.size and _cupy().may_share_memory(out, data):
        raise ValueError("out overlaps the data")
    with data.device:
        _decode(record, data, out)


@cache
def _cupy() -> Any:
    try:
        return import_module("cupy")
    except ImportError as error:
        raise ImportError(f"CuPy is not ready ({error}). Run: pip install 'tensorproof[cuda13]'") from None


def _checked(dtype: str, data: Any) -> DType:
    record = find_dtype(dtype)
    if record not in source.DECODED:
        raise NotImplementedError(f"{record.name} needs no decoder: view its bytes as {record.array}")
    if not isinstance(data, _cupy().ndarray):
        raise TypeError(f"data must be a CuPy array, not a {type(data).__name__}")
    check_rows(record, data)
    return record


@cache
def _decoder(dtype: str, output: str) -> Any:
    # CuPy compiles each source once, and keeps the result on disk.
    record = DTYPES[dtype]
    return _cupy().RawKernel(
        source.decoder_source([record]), source.kernel_name(record, output), source.OPTIONS
    )


@cache
def _restrider() -> Any:
    return _cupy().RawKernel(source.packaged("restride.cu"), "restride")


def _decode(dtype: DType, data: Any, out: Any) -> None:
    """The kernels take dense, aligned arrays. Any other goes through a copy."""
    if not out.size:
        return
    stored = data if _is_direct(data, source.input_alignment(dtype)) else _scratch_like(data)
    values = out if _is_direct(out, source.STORE_BYTES) else _scratch_like(out)
    if stored is not data:
        _restride(data, stored)
    grid = source.grid_size(out.size, out.itemsize)
    kernel = _decoder(dtype.name, _OUTPUTS[out.dtype.name])
    kernel((grid,), (source.THREADS,), (stored.data, values.data, np.uint64(out.size)))
    if values is not out:
        _restride(values, out)


def _is_direct(array: Any, alignment: int) -> bool:
    return bool(array.flags.c_contiguous and array.data.ptr % alignment == 0)


def _scratch_like(array: Any) -> Any:
    cupy = _cupy()
    if cupy.cuda.get_current_stream().is_capturing():
        # CuPy's pool would hand the copy's memory to others while the graph still uses it.
        raise ValueError(
            "a graph can capture only dense arrays, with the data aligned to 8 bytes and out to 16"
        )
    return cupy.ndarray(array.shape, array.dtype, cupy.empty((array.nbytes,), np.uint8).data)


def _restride(given: Any, target: Any) -> None:
    if given.ndim > 2:
        for index in range(len(given)):
            _restride(given[index], target[index])
        return
    given_strides, target_strides = (map(np.int64, (0, *it.strides)[-2:]) for it in (given, target))
    sizes = map(np.int64, (given.shape[-1], given.itemsize, given.nbytes))
    arguments = (given.data, *given_strides, target.data, *target_strides, *sizes)
    _restrider()((-(-given.nbytes // source.THREADS),), (source.THREADS,), arguments)
