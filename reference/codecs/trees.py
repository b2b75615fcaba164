"""A saved state as JSON and named tensors, so that a store's file needs no pickle."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tensorproof.reference.codecs.footprint import MAX_DEPTH
from tensorproof.reference.dtypes.plain import numpy_type
from tensorproof.reference.dtypes.table import BY_ARRAY_NAME, DTYPES
from tensorproof.reference.tensors import Tensor


def flatten(value: Any, name: str, tensors: dict[str, Any], depth: int = 0) -> Any:
    """The JSON that stands for the value. Its arrays are added to `tensors`, under names that start so."""
    _check_depth(depth)
    if value is None or type(value) in (bool, int, str):
        return value
    if type(value) is float:
        return ["float", value.hex()]
    if isinstance(value, Mapping):
        return ["dict", [flatten(item, name, tensors, depth + 1) for item in value.items()]]
    if type(value) in (list, tuple):
        return [type(value).__name__, [flatten(item, name, tensors, depth + 1) for item in value]]
    kind, array = _as_array(value)
    key = f"{name}:{len(tensors)}"
    tensors[key] = array
    return [kind, key]


def rebuild(node: Any, tensors: Mapping[str, Tensor], depth: int = 0) -> Any:
    """The inverse of `flatten`. Nothing in the result refers to the file."""
    _check_depth(depth)
    match node:
        case None | bool() | int() | str():
            return node
        case ["float", str(text)]:
            return float.fromhex(text)
        case ["dict" | "list" | "tuple" as kind, list(items)]:
            container = {"dict": dict, "list": list, "tuple": tuple}[kind]
            return container([rebuild(item, tensors, depth + 1) for item in items])
        case ["bytes", str(key)]:
            return bytes(tensors[key].data)
        case ["array" | "scalar" as kind, str(key)]:
            array = _copied(tensors[key])
            return array if kind == "array" else array[()]
    raise ValueError("a part of a state is of no known kind")


def _as_array(value: Any) -> tuple[str, Any]:
    if isinstance(value, bytes | bytearray | memoryview):
        return "bytes", np.frombuffer(bytes(value), np.uint8)
    if not isinstance(value, np.ndarray | np.generic):
        what = type(value).__name__
    elif (name := BY_ARRAY_NAME.get(value.dtype.name)) and DTYPES[name].bits % 8 == 0:
        return "array" if isinstance(value, np.ndarray) else "scalar", np.asarray(value)
    else:
        what = f"{value.dtype} array"
    raise TypeError(
        f"a {what} cannot be stored. Give the codec a save that returns bytes, "
        "or NumPy arrays in dicts, lists and tuples"
    )


def _copied(tensor: Tensor) -> Any:
    dtype = numpy_type(tensor.dtype)
    stored = np.frombuffer(tensor.data, f"<u{dtype.itemsize}")
    return stored.astype(f"=u{dtype.itemsize}").view(dtype).reshape(tensor.shape)


def _check_depth(depth: int) -> None:
    if depth > MAX_DEPTH:
        raise ValueError(f"a state is nested more than {MAX_DEPTH} deep")
