"""libggml's portable C decoders, called directly."""

import ctypes

import numpy as np

from tensorproof.reference.dtypes import DTYPES


def ggml_decoder(library, name):
    """None for the types that this build cannot decode."""
    symbol = "dequantize_row_" + name.lower().replace("_k", "_K")
    function = getattr(library, symbol, None)
    if function is None:
        return None
    function.argtypes, function.restype = (ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64), None
    dtype = DTYPES[name]

    def decode(data):
        data = np.ascontiguousarray(data)
        out = np.empty((*data.shape[:-1], data.shape[-1] * 8 // dtype.bits * dtype.elements), np.float32)
        function(data.ctypes.data, out.ctypes.data, out.size)
        return out

    return decode


def same_bits(want, got):
    """Equal to the bit, zero signs included, with NaNs as one class."""
    numbers = ~np.isnan(want)
    return np.array_equal(np.isnan(got), ~numbers) and want[numbers].tobytes() == got[numbers].tobytes()
