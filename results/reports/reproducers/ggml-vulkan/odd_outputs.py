"""On Vulkan with lavapipe, from 9 rows on, some numbers of outputs, such as 1 and 33, give wrong products.

That ends when the cooperative-matrix shaders are turned off, so the fault may be Mesa's. libggml.so must be
on the library path, and a Vulkan device at hand.

Cases: matmul.*/outputs matmul.q[145]-[01]/inputs matmul.??fp4/inputs
Cases: matmul.q[145]-0/tall matmul.mxfp4/tall matmul.q1-0/batches

Prints:
    33 outputs, 9 rows: want all right, got some wrong
"""

import ctypes as c

import numpy as np

ggml = c.CDLL("libggml.so")
F32, Q4_0 = 0, 2


class Params(c.Structure):
    _fields_ = (("size", c.c_size_t), ("buffer", c.c_void_p), ("no_alloc", c.c_bool))


def call(name, *arguments):
    function = getattr(ggml, f"ggml_{name}")
    function.restype = c.c_void_p
    return function(*(c.c_int64(it or 0) if isinstance(it, int | None) else it for it in arguments))


def product(x, outputs):
    """By weights that are all 1: blocks with a scale of 1 and codes of 9."""
    (rows, inputs), block = x.shape, np.float16(1).tobytes() + b"\x99" * 16
    context = call("init", Params(2**24, None, True))
    weight = call("new_tensor_2d", context, Q4_0, inputs, outputs)
    given = call("new_tensor_2d", context, F32, inputs, rows)
    result, graph = call("mul_mat", context, weight, given), call("new_graph", context)
    call("build_forward_expand", graph, result)
    call("backend_alloc_ctx_tensors", context, backend)
    for tensor, data in ((weight, block * (outputs * inputs // 32)), (given, np.float32(x).tobytes())):
        call("backend_tensor_set", tensor, data, 0, len(data))
    call("backend_graph_compute", backend, graph)
    y = np.empty((rows, outputs), np.float32)
    call("backend_tensor_get", result, y.ctypes.data, 0, y.nbytes)
    return y


call("backend_load_all")
backend = call("backend_init_by_name", b"Vulkan0", None)
x = np.tile(np.arange(9)[:, None] + 1, 32)
want, got = ("all right" if (product(x, n) == 32 * x[:, :1]).all() else "some wrong" for n in (32, 33))
print(f"33 outputs, 9 rows: want {want}, got {got}")
