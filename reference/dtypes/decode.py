"""Decoding whole tensors: checking the input, cutting it into pieces and sharing them out."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from math import lcm, prod
from threading import Lock
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensorproof.reference.dtypes.blocks.terms import Array, terms_of
from tensorproof.reference.dtypes.halves import round_to_half
from tensorproof.reference.dtypes.plain import plain_values
from tensorproof.reference.dtypes.records import DType
from tensorproof.reference.dtypes.table import find_dtype
from tensorproof.reference.text import counted

# Smaller pieces fit the cache better, but then the threads mostly hand the interpreter back and forth.
PIECE_ELEMENTS = 2**20
# So a thread that works alone takes these.
_LONE_PIECE_ELEMENTS = 2**18
# This bounds the scratch memory.
MAX_THREADS = 4
# For fewer values, NumPy's cast to F16 is quicker than `round_to_half`.
_MANY_HALVES = 2**13


def dequantize(dtype: str, data: Any, *, threads: int | None = None) -> Array:
    """The exact values of little-endian stored bytes.

    `data` is a uint8 array whose last axis holds whole blocks, or any bytes-like object. The result
    has the same leading axes. It is float32, except that wide integers, F64 and C64 keep their type.
    """
    record = find_dtype(dtype)
    stored = _as_bytes(record, data)
    out = np.empty(decoded_shape(record, stored), decoded_type(record))
    _decode(record, stored, out, threads)
    return out


def dequantize_into(dtype: str, data: Any, out: Array, *, threads: int | None = None) -> None:
    """Fill `out` with what `dequantize` returns, rounded to nearest even if `out` is narrower."""
    record = find_dtype(dtype)
    stored = _as_bytes(record, data)
    if not isinstance(out, np.ndarray):
        raise TypeError(f"out must be a NumPy array, not a {type(out).__name__}")
    if out.shape != (shape := decoded_shape(record, stored)):
        raise ValueError(f"out has shape {out.shape}, but these bytes of {record.name} decode to {shape}")
    if out.dtype != decoded_type(record) and (record.kind == "complex" or "float" not in out.dtype.name):
        raise TypeError(f"out is {out.dtype}, which cannot hold the values of {record.name}")
    if np.may_share_memory(out, stored):
        raise ValueError("out overlaps the data")
    _decode(record, stored, out, threads)


def decoded_type(dtype: DType) -> np.dtype[Any]:
    return np.dtype(np.float32 if dtype.is_block or dtype.bits <= 16 else dtype.array)


def smallest_unit(dtype: DType) -> tuple[int, int]:
    """The fewest whole bytes that hold whole elements, and how many elements that is."""
    bits = lcm(dtype.bits, 8)
    return bits // 8, bits // dtype.bits * dtype.elements


def _as_bytes(dtype: DType, data: Any) -> NDArray[np.uint8]:
    try:
        stored = data if isinstance(data, np.ndarray) else np.asarray(memoryview(data))
    except TypeError:
        raise TypeError(f"data must be a uint8 array or bytes-like, not a {type(data).__name__}") from None
    check_rows(dtype, stored)
    return stored


def check_rows(dtype: DType, stored: Array) -> None:
    """The bytes must be in rows of whole blocks."""
    if stored.dtype != np.uint8 or stored.ndim == 0:
        raise TypeError(f"data must be uint8 with at least one axis; got {stored.dtype} {stored.shape}")
    size, elements = smallest_unit(dtype)
    if stored.shape[-1] % size:
        unit = f"{counted(size, 'byte')} for {counted(elements, 'element')}"
        raise ValueError(f"a row of {stored.shape[-1]:,} bytes is not {dtype.name}, which takes {unit}")


def decoded_shape(dtype: DType, stored: Array) -> tuple[int, ...]:
    size, elements = smallest_unit(dtype)
    return (*stored.shape[:-1], stored.shape[-1] // size * elements)


def _decode(dtype: DType, stored: Array, out: Array, threads: int | None) -> None:
    if threads is not None and threads < 1:
        raise ValueError(f"threads must be at least 1, not {threads}")
    helpers = min(threads or _processors(), MAX_THREADS, out.size // PIECE_ELEMENTS) - 1
    piece_elements = PIECE_ELEMENTS if helpers > 0 else _LONE_PIECE_ELEMENTS
    pieces, lock = _pieces(dtype, stored, out, piece_elements), Lock()

    def work() -> None:
        with np.errstate(all="ignore"):
            while True:
                with lock:
                    piece = next(pieces, None)
                if piece is None:
                    return
                _decode_piece(dtype, *piece)

    if helpers < 1:
        work()
        return
    with ThreadPoolExecutor(helpers) as pool:
        others = [pool.submit(work) for _ in range(helpers)]
        work()
        for other in others:
            other.result()


def _processors() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _pieces(dtype: DType, stored: Array, out: Array, most: int) -> Iterator[tuple[Array, Array]]:
    """Matching views of at most `most` elements. Strided arrays are never copied whole."""
    if not out.size:
        return
    if stored.flags.c_contiguous and out.flags.c_contiguous:
        stored, out = stored.reshape(-1), out.reshape(-1)
    if out.ndim == 1:
        step, elements = dtype.stored_bytes([most]), most
    elif (step := most // prod(out.shape[1:])) > 0:
        elements = step
    else:
        for rows in zip(stored, out, strict=True):
            yield from _pieces(dtype, *rows, most)
        return
    for index in range(-(-len(out) // elements)):
        yield stored[index * step : (index + 1) * step], out[index * elements : (index + 1) * elements]


def _decode_piece(dtype: DType, stored: Array, out: Array) -> None:
    dense = np.ascontiguousarray(stored).reshape(-1)
    is_direct = out.dtype == decoded_type(dtype) and out.flags.c_contiguous
    values = out if is_direct else np.empty(out.shape, decoded_type(dtype))
    if dtype.is_block:
        terms_of(dtype, dense.reshape(-1, dtype.bits // 8)).evaluate(values.reshape(-1, dtype.elements))
    else:
        # A table look-up needs 8 bytes of scratch an element, so it takes a part of the piece at a time.
        step = PIECE_ELEMENTS // 16
        for start in range(0, values.size, step):
            part = dense[dtype.stored_bytes([start]) : dtype.stored_bytes([start + step])]
            values.reshape(-1)[start : start + step] = plain_values(dtype, part)
    if values is not out:
        _store(values, out)


def _store(values: Array, out: Array) -> None:
    is_narrowing = values.dtype == np.float32 and out.dtype == np.float16
    if is_narrowing and out.size >= _MANY_HALVES and out.flags.c_contiguous:
        round_to_half(values.reshape(-1), "F16", out.reshape(-1).view(np.uint16))
    else:
        out[...] = values
