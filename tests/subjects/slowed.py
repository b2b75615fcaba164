"""gguf-py's decoders, each call stretched by the share in $SLOWED_BY."""

import os
import time

from tensorproof.conformance.adapters import gguf_py

_SHARE = float(os.environ["SLOWED_BY"])


def dequantize(dtype, data):
    start = time.perf_counter()
    values = gguf_py.dequantize(dtype, data)
    end = time.perf_counter() + _SHARE * (time.perf_counter() - start)
    while time.perf_counter() < end:
        pass
    return values
