"""An atomic, streaming writer of little-endian GGUF, version 3."""

import struct
from collections.abc import Mapping
from typing import Any

import numpy as np

from tensorproof.reference.dtypes.table import DTYPES
from tensorproof.reference.gguf.reader import ALIGNMENT_KEY, DEFAULT_ALIGNMENT, MAGIC
from tensorproof.reference.gguf.tensors import GGML_NAME_BYTES, GGML_RANK, round_up
from tensorproof.reference.gguf.values import MAX_ARRAY_DEPTH, VALUE_TYPES
from tensorproof.reference.storage.atomic import replacing
from tensorproof.reference.storage.mapped import StrPath
from tensorproof.reference.storage.streams import as_streamed, write_stream
from tensorproof.reference.tensors import Streamed
from tensorproof.reference.text import brief

_MAX_KEY_BYTES = 2**16 - 1
_TYPE_IDS = {name: struct.pack("<I", number) for number, name in enumerate(VALUE_TYPES)}


def save_gguf(path: StrPath, tensors: Mapping[str, Any], metadata: Mapping[str, Any] | None = None) -> None:
    """Store the logical values of arrays and `Tensor`s. On any error the old file stays as it was.

    NumPy scalars and arrays give their metadata a width. A plain number takes 32 bits if they hold it.
    """
    streams = {name: as_streamed(name, value) for name, value in tensors.items()}
    metadata = dict(metadata or {})
    alignment = _alignment(metadata.get(ALIGNMENT_KEY, DEFAULT_ALIGNMENT))
    if ALIGNMENT_KEY in metadata:
        metadata[ALIGNMENT_KEY] = np.uint32(alignment)
    parts = [MAGIC, struct.pack("<IQQ", 3, len(streams), len(metadata))]
    parts += [_entry(key, value) for key, value in metadata.items()]
    sizes, offset = [DTYPES[it.dtype].stored_bytes(it.shape) for it in streams.values()], 0
    for (name, stream), size in zip(streams.items(), sizes, strict=True):
        parts.append(_description(name, stream, offset))
        offset += round_up(size, alignment)
    with replacing(path) as file:
        file.write(bytes(-file.write(b"".join(parts)) % alignment))
        for (name, stream), size in zip(streams.items(), sizes, strict=True):
            write_stream(file, name, stream)
            file.write(bytes(-size % alignment))


def _alignment(value: Any) -> int:
    if not isinstance(value, int | np.integer) or not 8 <= value < 2**32 or int(value).bit_count() != 1:
        raise ValueError(f"{ALIGNMENT_KEY} must be a power of two from 8 up, not {brief(value)}")
    return int(value)


def _string(text: str) -> bytes:
    # The reader keeps bytes that are not UTF-8 this way, so they survive a load and a save.
    data = text.encode(errors="surrogateescape")
    return struct.pack("<Q", len(data)) + data


def _description(name: str, tensor: Streamed, offset: int) -> bytes:
    type_id, rank, stored = DTYPES[tensor.dtype].ggml_id, len(tensor.shape), _string(name)
    if type_id is None:
        raise ValueError(f"tensor {brief(name)}: GGUF has no dtype {tensor.dtype}")
    if rank > GGML_RANK or len(stored) - 8 > GGML_NAME_BYTES:
        limits = f"{GGML_RANK} extents and {GGML_NAME_BYTES} bytes of name"
        raise ValueError(f"tensor {brief(name)}: ggml reads at most {limits}")
    return stored + struct.pack(f"<I{rank}QIQ", rank, *reversed(tensor.shape), type_id, offset)


def _entry(key: str, value: Any) -> bytes:
    if not isinstance(key, str) or not 0 < len(_string(key)) - 8 <= _MAX_KEY_BYTES:
        raise ValueError(f"the key {brief(key)} is no text of 1 to {_MAX_KEY_BYTES:,} bytes")
    try:
        return _string(key) + b"".join(_value(value, depth=0))
    except (TypeError, ValueError) as error:
        raise ValueError(f"metadata {brief(key)}: {error}") from None


def _value(value: Any, depth: int) -> tuple[bytes, bytes]:
    """The type id and the payload."""
    if depth > MAX_ARRAY_DEPTH:
        raise ValueError(f"arrays nest more than {MAX_ARRAY_DEPTH} deep")
    if isinstance(value, str):
        return _TYPE_IDS["string"], _string(value)
    if isinstance(value, bool | np.generic) or (isinstance(value, np.ndarray) and value.ndim == 0):
        return _numbers(np.array([value]), ())
    if isinstance(value, int | float):
        return _numbers([int(value) if isinstance(value, int) else float(value)], ("u4", "i4", "u8", "i8"))
    if not _is_sequence(value):
        raise TypeError(f"GGUF has no value type for a {type(value).__name__}")
    if len(value) and all(map(_is_sequence, value)):
        kind, payload = _TYPE_IDS["array"], b"".join(_value(item, depth + 1)[1] for item in value)
    elif all(isinstance(item, str) for item in value) and (len(value) or not hasattr(value, "dtype")):
        kind, payload = _TYPE_IDS["string"], b"".join(map(_string, value))
    else:
        kind, payload = _numbers(value, ("i4", "i8", "u8"))
    return _TYPE_IDS["array"], kind + struct.pack("<Q", len(value)) + payload


def _is_sequence(value: Any) -> bool:
    return isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim > 0)


def _numbers(values: Any, integer_types: tuple[str, ...]) -> tuple[bytes, bytes]:
    array = values if isinstance(values, np.ndarray) else _narrowest(values, integer_types)
    name = "bool" if array.dtype.kind == "b" else f"{array.dtype.kind}{8 * array.itemsize}"
    if name not in _TYPE_IDS or array.ndim != 1:
        raise TypeError(f"GGUF has no value type for {brief(values[0] if len(values) else values)}")
    return _TYPE_IDS[name], array.astype(array.dtype.newbyteorder("<")).tobytes()


def _narrowest(values: Any, integer_types: tuple[str, ...]) -> Any:
    kinds = set(map(type, values))
    if kinds == {int}:
        low, high = min(values), max(values)
        fitting = [it for it in integer_types if np.iinfo(it).min <= low and high <= np.iinfo(it).max]
        if not fitting:
            raise ValueError("64 bits cannot hold it")
        return np.array(values, fitting[0])
    if len(kinds) > 1 and kinds != {int, float}:
        raise TypeError("the items of an array must have one type")
    array = np.array(values)
    with np.errstate(over="ignore"):
        is_narrow = float in kinds and np.array_equal(array.astype("f4"), array, equal_nan=True)
        return array.astype("f4") if is_narrow else array
