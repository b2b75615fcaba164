"""ggml's C reader, loading the data itself, and its portable row decoders and quantizers."""

import ctypes
import os
import struct
from pathlib import Path
from typing import Any

import numpy as np

from tensorproof import Checkpoint, Declares, Tensor
from tensorproof.conformance.subjects.adapters.libggml import InitParams, open_library, row_function
from tensorproof.reference.dtypes.table import DTYPES

# Otherwise every abort starts a debugger, which takes seconds.
os.environ.setdefault("GGML_NO_BACKTRACE", "1")
lib = open_library()
DECLARES = {
    "load_gguf": Declares(pads_rank=True),
    "dequantize_into": Declares(strided=False, alignment=4),
    "quantize": Declares(overflow="inf"),
}

_STRING, _ARRAY = 8, 9
_STRUCT_CODES = "BbHhIif?--Qqd"


def load_gguf(path: Path) -> Checkpoint:
    context = ctypes.c_void_p()
    file = lib.gguf_init_from_file(os.fsencode(path), InitParams(False, ctypes.pointer(context)))
    if not file:
        raise ValueError("gguf_init_from_file returned NULL")
    try:
        metadata = {
            _text(lib.gguf_get_key(file, key)): _value(file, key) for key in range(lib.gguf_get_n_kv(file))
        }
        tensors, tensor = {}, lib.ggml_get_first_tensor(context)  # the first holds all the data
        for index in range(lib.gguf_get_n_tensors(file)):
            tensor = lib.ggml_get_next_tensor(context, tensor)
            dtype = lib.ggml_type_name(tensor.contents.type).decode().upper()
            data = _copy(lib.ggml_get_data(tensor), lib.ggml_nbytes(tensor))
            tensors[_text(lib.gguf_get_tensor_name(file, index))] = Tensor(
                dtype, tensor.contents.ne[::-1], data
            )
        return Checkpoint(tensors, metadata)
    finally:
        lib.gguf_free(file)
        lib.ggml_free(context)


def dequantize_into(dtype: str, data: Any, out: Any) -> None:
    row_function(lib, dtype, "decode")(data.ctypes.data, out.ctypes.data, out.size)


def quantize(dtype: str, values: Any) -> Any:
    encode, stored = (
        row_function(lib, dtype, "encode"),
        np.empty(DTYPES[dtype].stored_bytes(values.shape), np.uint8),
    )
    lib.ggml_quantize_init(DTYPES[dtype].ggml_id)
    encode(values.ctypes.data, stored.ctypes.data, values.size)
    return stored


def _value(file: int, key: int) -> Any:
    kind = lib.gguf_get_kv_type(file, key)
    if kind == _STRING:
        return _text(lib.gguf_get_val_str(file, key))
    if kind != _ARRAY:
        return _numbers(kind, lib.gguf_get_val_data(file, key), 1)[0]
    kind, count = lib.gguf_get_arr_type(file, key), lib.gguf_get_arr_n(file, key)
    if kind == _STRING:
        return [_text(lib.gguf_get_arr_str(file, key, index)) for index in range(count)]
    return _numbers(kind, lib.gguf_get_arr_data(file, key), count)


def _numbers(kind: int, address: int, count: int) -> list[Any]:
    layout = f"={count}{_STRUCT_CODES[kind]}"
    return list(struct.unpack(layout, _copy(address, struct.calcsize(layout))))


def _copy(address: int, size: int) -> bytes:
    return bytes((ctypes.c_char * size).from_address(address)) if size else b""


def _text(data: bytes) -> str:
    return data.decode(errors="surrogateescape")
