"""From 9 rows of F32 activations on, `ggml_mul_mat` on Vulkan sums in F16, and clamps the sum at 65,504.

Up to 8 rows it sums in F32. libggml.so must be on the library path, and a Vulkan device at hand.

By design: that is its default precision, and `ggml_mul_mat_set_prec` can ask for F32.

Cases: matmul.q?-? matmul.iq?-? matmul.iq?-?? matmul.iq?-??? matmul.??fp4 matmul.*/one-hot matmul.*/long
Cases: matmul.*/experts matmul.*/extremes matmul.*/gaussian matmul.*/large-sums matmul.*/small-scales
Cases: matmul.q[2-8]-?/batches matmul.iq*/batches matmul.??fp4/batches
Cases: matmul.q?-k/inputs matmul.iq*/inputs matmul.q8-0/inputs
Cases: matmul.q?-[1k]/tall matmul.iq*/tall matmul.q8-0/tall matmul.nvfp4/tall

Prints:
    a large sum, 9 rows: want 1048576.0, got 65504.0
    a sum of 2,049, 9 rows: want 2049.0, got 2048.0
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
large, odd = np.full(256, 4096), np.r_[9, np.full(255, 8)]
for label, row in (("a large sum", large), ("a sum of 2,049", odd)):
    want, got = (product(np.tile(row, (rows, 1)), 32)[0, 0] for rows in (8, 9))
    print(f"{label}, 9 rows: want {want}, got {got}")
