"""libggml's portable C decoders and quantizers, called directly."""

from ctypes import c_int64, c_void_p

import numpy as np

from tensorproof.conformance.subjects.adapters.libggml import row_function
from tensorproof.reference.dtypes.table import DTYPES


def ggml_decoder(library, name):
    function = row_function(library, name, "decode")
    dtype = DTYPES[name]

    def decode(data):
        data = np.ascontiguousarray(data)
        out = np.empty((*data.shape[:-1], data.shape[-1] * 8 // dtype.bits * dtype.elements), np.float32)
        function(data.ctypes.data, out.ctypes.data, out.size)
        return out

    return decode


def ggml_quantize(library, name, values):
    values = np.ascontiguousarray(values, np.float32)
    out = np.empty((*values.shape[:-1], DTYPES[name].stored_bytes(values.shape[-1:])), np.uint8)
    row_function(library, name, "encode")(values.ctypes.data, out.ctypes.data, values.size)
    return out


def same_bits(want, got):
    """Equal to the bit, zero signs included, with NaNs as one class."""
    numbers = ~np.isnan(want)
    return np.array_equal(np.isnan(got), ~numbers) and want[numbers].tobytes() == got[numbers].tobytes()


def ggml_quantize_weighted(library, name, values, importance):
    """As llama-quantize does with an importance matrix, which has a number for each column."""
    values, importance = np.ascontiguousarray(values, np.float32), np.asarray(importance, np.float32)
    out = np.empty((len(values), DTYPES[name].stored_bytes(values.shape[1:])), np.uint8)
    pointers = (c_void_p(array.ctypes.data) for array in (values, out))
    extents = map(c_int64, (0, *values.shape))
    library.ggml_quantize_chunk(DTYPES[name].ggml_id, *pointers, *extents, c_void_p(importance.ctypes.data))
    return out
