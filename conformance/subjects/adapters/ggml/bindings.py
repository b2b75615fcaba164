"""ctypes declarations for ggml's graphs and backends, and the libraries that hold them."""

import ctypes as c
import os
import sys
from pathlib import Path
from typing import Any

from tensorproof.conformance.subjects.adapters.libggml import FILE_NAME_FORM, with_signatures

Handle = c.c_void_p


class ContextParams(c.Structure):
    _fields_ = (("mem_size", c.c_size_t), ("mem_buffer", Handle), ("no_alloc", c.c_bool))


class CpuTraits(c.Structure):
    """The first members of `ggml_type_traits_cpu`."""

    _fields_ = (("from_float", Handle), ("vec_dot", Handle), ("vec_dot_type", c.c_int))


class _SymbolInfo(c.Structure):
    _fields_ = (("file", c.c_char_p), ("base", Handle), ("name", c.c_char_p), ("address", Handle))


# What a backend may offer through `ggml_backend_reg_get_proc_address`.
SET_THREADS = c.CFUNCTYPE(None, Handle, c.c_int)
GET_EXTRA_BUFFER_TYPES = c.CFUNCTYPE(c.POINTER(Handle), Handle)

_TRANSFER = (None, Handle, Handle, c.c_size_t, c.c_size_t)
_BASE: dict[str, tuple[Any, ...]] = {
    "ggml_init": (Handle, ContextParams),
    "ggml_tensor_overhead": (c.c_size_t,),
    "ggml_graph_overhead_custom": (c.c_size_t, c.c_size_t, c.c_bool),
    "ggml_blck_size": (c.c_int64, c.c_int),
    "ggml_new_tensor": (Handle, Handle, c.c_int, c.c_int, c.POINTER(c.c_int64)),
    "ggml_mul_mat": (Handle, Handle, Handle, Handle),
    "ggml_mul_mat_id": (Handle, Handle, Handle, Handle, Handle),
    "ggml_new_graph_custom": (Handle, Handle, c.c_size_t, c.c_bool),
    "ggml_build_forward_expand": (None, Handle, Handle),
    "ggml_status_to_string": (c.c_char_p, c.c_int),
    "ggml_backend_alloc_ctx_tensors_from_buft": (Handle, Handle, Handle),
    "ggml_backend_buffer_free": (None, Handle),
    "ggml_backend_buffer_set_usage": (None, Handle, c.c_int),
    "ggml_backend_buft_name": (c.c_char_p, Handle),
    "ggml_backend_tensor_set": _TRANSFER,
    "ggml_backend_tensor_get": _TRANSFER,
    "ggml_backend_supports_op": (c.c_bool, Handle, Handle),
    "ggml_backend_graph_compute": (c.c_int, Handle, Handle),
    "ggml_backend_dev_name": (c.c_char_p, Handle),
    "ggml_backend_dev_description": (c.c_char_p, Handle),
    "ggml_backend_dev_type": (c.c_int, Handle),
    "ggml_backend_dev_backend_reg": (Handle, Handle),
    "ggml_backend_dev_buffer_type": (Handle, Handle),
    "ggml_backend_dev_init": (Handle, Handle, c.c_char_p),
    "ggml_backend_reg_name": (c.c_char_p, Handle),
    "ggml_backend_reg_get_proc_address": (Handle, Handle, c.c_char_p),
}
_REGISTRY: dict[str, tuple[Any, ...]] = {
    "ggml_backend_dev_count": (c.c_size_t,),
    "ggml_backend_dev_get": (Handle, c.c_size_t),
    "ggml_backend_load_all_from_path": (None, c.c_char_p),
}


def open_registry(base: c.CDLL) -> c.CDLL:
    """The libggml beside libggml-base, which gets its own declarations too. Raises `OSError`."""
    path = folder_of(with_signatures(base, _BASE)) / FILE_NAME_FORM.format("ggml")
    # Without its development files, a system has only the name with the version.
    path = path if path.exists() else min(path.parent.glob(f"{path.name}.*"), default=path)
    return with_signatures(c.CDLL(str(path)), _REGISTRY)


def folder_of(base: c.CDLL) -> Path:
    return _file_holding(c.cast(base.ggml_init, Handle)).parent


def cpu_traits_function(address_in_cpu_backend: int) -> Any:
    """No library links to a backend that is loaded at run time, so an address must lead to its file."""
    function = c.CDLL(str(_file_holding(Handle(address_in_cpu_backend)))).ggml_get_type_traits_cpu
    function.restype, function.argtypes = c.POINTER(CpuTraits), (c.c_int,)
    return function


def _file_holding(address: Handle) -> Path:
    if sys.platform == "win32":
        module, name, by_address = Handle(), c.create_unicode_buffer(2**15), 4
        c.windll.kernel32.GetModuleHandleExW(by_address, address, c.byref(module))
        c.windll.kernel32.GetModuleFileNameW(module, name, len(name))
        return Path(name.value)
    info = _SymbolInfo()
    c.CDLL(None).dladdr(address, c.byref(info))
    return Path(os.fsdecode(info.file))
