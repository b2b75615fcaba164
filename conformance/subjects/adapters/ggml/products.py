"""`ggml_mul_mat`, and `ggml_mul_mat_id` for a stack of experts, on one backend."""

import ctypes as c
import weakref
from typing import Any

import numpy as np

from tensorproof import Declares, Unsupported
from tensorproof.conformance.subjects.adapters.ggml.backends import Backend
from tensorproof.conformance.subjects.adapters.ggml.bindings import ContextParams
from tensorproof.conformance.subjects.adapters.libggml import row_function
from tensorproof.reference.dtypes.table import DTYPES

_USAGE_WEIGHTS = 1
# BF16, which is older than the registry of backends.
_LAST_TYPE_IN_EVERY_BUILD = 30
# More tensors than any product has.
_GRAPH_SIZE = 8
# Some backends take only small batches, and BLAS only large ones.
_TRIAL_BATCHES = (1, 512)


def declarations(backend: Backend) -> Declares:
    """Only the CPU says what it turns activations into. Of any other backend, the suite must find it."""
    groups = {}
    for name, dtype in DTYPES.items():
        if backend.cpu_traits and _has_type(backend, name):
            partner = backend.cpu_traits(dtype.ggml_id).contents.vec_dot_type
            if (group := backend.lib.ggml_blck_size(partner)) > 1:
                groups[name] = group
    return Declares(int8_activations=groups or None, runs_on=backend.runs_on, strided=False, alignment=4)


class Layer:
    """Weights in a backend's buffer, with the graph of the last batch size."""

    def __init__(self, backend: Backend, dtype: str, data: Any) -> None:
        if not _has_type(backend, dtype):
            raise Unsupported(f"ggml's {backend.name} has no product for {dtype}")
        self.backend, self.dtype, self.is_stack = backend, dtype, data.ndim == 3
        self.outputs = data.shape[-2]
        self.inputs = data.shape[-1] * 8 // DTYPES[dtype].bits * DTYPES[dtype].elements
        self._product: _Product | None = None
        self._context = _Context(backend.lib)
        self.weight = self._context.tensor(dtype, *data.shape[:-1], self.inputs)
        buffer = self._context.allocate(backend.weight_buffer_type)
        backend.lib.ggml_backend_buffer_set_usage(buffer, _USAGE_WEIGHTS)
        # A buffer that repacks would crash on weights that it has no kernel for.
        if not any(_Product(self, batch).is_supported for batch in _TRIAL_BATCHES):
            raise self._refusal("")
        _upload(backend.lib, self.weight, data)

    def __call__(self, x: Any, experts: Any = None) -> Any:
        if self._product is None or self._product.x_shape != x.shape:
            self._product = None  # frees its buffer before the next is made
            if x.shape[1:] != (self.inputs,):
                raise ValueError(f"x must have the shape (M, {self.inputs}), not {x.shape}")
            product = _Product(self, len(x))
            if not product.is_supported:
                raise self._refusal(f" at M = {len(x)}")
            product.allocate()
            self._product = product
        return self._product.compute(x, experts)

    def _refusal(self, batch: str) -> Unsupported:
        operation = "MUL_MAT_ID" if self.is_stack else "MUL_MAT"
        shape = f"N = {self.outputs}, K = {self.inputs}"
        return Unsupported(f"ggml's {self.backend.name} has no {operation} for {self.dtype}, {shape}{batch}")


class _Product:
    """The graph for one batch size. It keeps no reference to its layer, since a cycle would delay freeing."""

    def __init__(self, layer: Layer, batch: int) -> None:
        self._backend, lib = layer.backend, layer.backend.lib
        self.x_shape, self._y_shape = (batch, layer.inputs), (batch, layer.outputs)
        context = self._context = _Context(lib)
        self._experts = context.tensor("I32", batch, 1) if layer.is_stack else None
        if self._experts:
            self._x = context.tensor("F32", batch, 1, layer.inputs)
            self._y = lib.ggml_mul_mat_id(context.handle, layer.weight, self._x, self._experts)
        else:
            self._x = context.tensor("F32", batch, layer.inputs)
            self._y = lib.ggml_mul_mat(context.handle, layer.weight, self._x)
        self._graph = lib.ggml_new_graph_custom(context.handle, _GRAPH_SIZE, False)
        lib.ggml_build_forward_expand(self._graph, self._y)
        self.is_supported = lib.ggml_backend_supports_op(self._backend.handle, self._y)

    def allocate(self) -> None:
        self._context.allocate(self._backend.buffer_type)

    def compute(self, x: Any, experts: Any) -> Any:
        lib = self._backend.lib
        _upload(lib, self._x, np.asarray(x, np.float32))
        if self._experts:
            _upload(lib, self._experts, np.asarray(experts, np.int32).reshape(len(x)))
        if status := lib.ggml_backend_graph_compute(self._backend.handle, self._graph):
            raise RuntimeError(lib.ggml_status_to_string(status).decode())
        y = np.empty(self._y_shape, np.float32)
        lib.ggml_backend_tensor_get(self._y, y.ctypes.data, 0, y.nbytes)
        return y


class _Context:
    """Tensors and their buffer, which are freed with this object."""

    def __init__(self, lib: c.CDLL) -> None:
        size = _GRAPH_SIZE * lib.ggml_tensor_overhead() + lib.ggml_graph_overhead_custom(_GRAPH_SIZE, False)
        self._lib, self.handle = lib, lib.ggml_init(ContextParams(size, None, True))
        weakref.finalize(self, lib.ggml_free, self.handle)

    def tensor(self, dtype: str, *shape: int) -> Any:
        extents = (c.c_int64 * len(shape))(*reversed(shape))
        return self._lib.ggml_new_tensor(self.handle, DTYPES[dtype].ggml_id, len(shape), extents)

    def allocate(self, buffer_type: int) -> Any:
        if not (buffer := self._lib.ggml_backend_alloc_ctx_tensors_from_buft(self.handle, buffer_type)):
            raise MemoryError("ggml_backend_alloc_ctx_tensors_from_buft returned NULL")
        weakref.finalize(self, self._lib.ggml_backend_buffer_free, buffer)
        return buffer


def _upload(lib: c.CDLL, tensor: int, array: Any) -> None:
    array = np.ascontiguousarray(array)
    lib.ggml_backend_tensor_set(tensor, array.ctypes.data, 0, array.nbytes)


def _has_type(backend: Backend, dtype: str) -> bool:
    if (number := DTYPES[dtype].ggml_id) is None:
        return False
    # ggml aborts on a number beyond its table, and does not say how long that is.
    if number > _LAST_TYPE_IN_EVERY_BUILD:
        try:
            row_function(backend.lib, dtype, "decode")
        except AttributeError:
            return False
    # The CPU claims to support every type, and would then call a null pointer.
    return not backend.cpu_traits or bool(backend.cpu_traits(number).contents.vec_dot)
