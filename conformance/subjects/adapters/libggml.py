"""ctypes declarations for libggml-base, found on the library path or at $TENSORPROOF_GGML."""

import ctypes as c
import os
import sys
from contextlib import suppress
from ctypes.util import find_library
from pathlib import Path
from typing import Any

SETTING = "TENSORPROOF_GGML"
FILE_NAME_FORM = {"darwin": "lib{}.dylib", "win32": "{}.dll"}.get(sys.platform, "lib{}.so")
_FILE_NAME = FILE_NAME_FORM.format("ggml-base")


class InitParams(c.Structure):
    _fields_ = (("no_alloc", c.c_bool), ("ctx", c.POINTER(c.c_void_p)))


class TensorHead(c.Structure):
    """The first members of `ggml_tensor`."""

    _fields_ = (("type", c.c_int), ("buffer", c.c_void_p), ("ne", c.c_int64 * 4))


_ITEM = (c.c_void_p, c.c_int64)
_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "gguf_init_from_file": (c.c_void_p, c.c_char_p, InitParams),
    "gguf_free": (None, c.c_void_p),
    "gguf_get_n_kv": (c.c_int64, c.c_void_p),
    "gguf_get_key": (c.c_char_p, *_ITEM),
    "gguf_get_kv_type": (c.c_int, *_ITEM),
    "gguf_get_val_str": (c.c_char_p, *_ITEM),
    "gguf_get_val_data": (c.c_void_p, *_ITEM),
    "gguf_get_arr_type": (c.c_int, *_ITEM),
    "gguf_get_arr_n": (c.c_size_t, *_ITEM),
    "gguf_get_arr_str": (c.c_char_p, *_ITEM, c.c_size_t),
    "gguf_get_arr_data": (c.c_void_p, *_ITEM),
    "gguf_get_n_tensors": (c.c_int64, c.c_void_p),
    "gguf_get_tensor_name": (c.c_char_p, *_ITEM),
    "ggml_get_first_tensor": (c.POINTER(TensorHead), c.c_void_p),
    "ggml_get_next_tensor": (c.POINTER(TensorHead), c.c_void_p, c.c_void_p),
    "ggml_get_data": (c.c_void_p, c.c_void_p),
    "ggml_nbytes": (c.c_size_t, c.c_void_p),
    "ggml_type_name": (c.c_char_p, c.c_int),
    "ggml_free": (None, c.c_void_p),
    "ggml_version": (c.c_char_p,),
}


def open_library() -> c.CDLL:
    return with_signatures(_find(), _SIGNATURES)


def with_signatures(library: c.CDLL, signatures: dict[str, tuple[Any, ...]]) -> c.CDLL:
    """Each is a result type and then the argument types. Functions that this build lacks are passed over."""
    for name, (result, *arguments) in signatures.items():
        if function := getattr(library, name, None):
            function.restype, function.argtypes = result, arguments
    return library


def row_function(library: c.CDLL, dtype: str, direction: str) -> Any:
    """A function of source, target and element count. Raises `AttributeError` if there is none."""
    name = dtype.lower().replace("_k", "_K")
    if half := {"F16": "fp16", "BF16": "bf16"}.get(dtype):
        symbols = {"decode": f"ggml_{half}_to_fp32_row", "encode": f"ggml_fp32_to_{half}_row"}
    else:
        symbols = {"decode": f"dequantize_row_{name}", "encode": f"quantize_row_{name}_ref"}
    function = getattr(library, symbols[direction])
    function.restype, function.argtypes = None, (c.c_void_p, c.c_void_p, c.c_int64)
    return function


def _find() -> c.CDLL:
    if setting := os.environ.get(SETTING):
        path = Path(setting).absolute()
        try:
            return c.CDLL(str(path / _FILE_NAME if path.is_dir() else path))
        except OSError as error:
            raise ImportError(f"{SETTING}: {error}") from None
    prefixes = filter(None, (os.environ.get("CONDA_PREFIX"), sys.prefix))
    for place in (_FILE_NAME, *(str(Path(prefix, "lib", _FILE_NAME)) for prefix in prefixes), None):
        with suppress(OSError):
            return c.CDLL(place or find_library("ggml-base") or _FILE_NAME)
    raise ImportError(f"{_FILE_NAME} is not on the library path; {SETTING} can name it or its folder")
