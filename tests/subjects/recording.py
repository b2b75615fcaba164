"""The reference's decoders, which note each call in the file that RECORDING names."""

import hashlib
import json
import os

from tensorproof import reference


def described(*arguments):
    return json.dumps(arguments, default=_described_array)


def _described_array(array):
    facts = [
        str(array.dtype),
        array.shape,
        array.flags.writeable,
        hashlib.sha256(array.tobytes()).hexdigest(),
    ]
    # An allocator decides no more than the low four bits of an address.
    return facts + ([array.strides, array.ctypes.data % 16] if array.size else [])


def _record(*arguments):
    with open(os.environ["RECORDING"], "a") as file:
        print(described(*arguments), file=file)


def dequantize(dtype, data):
    _record(dtype, data)
    return reference.dequantize(dtype, data)


def dequantize_packed(tensors, config):
    _record(tensors, config)
    return reference.dequantize_packed(tensors, config)
