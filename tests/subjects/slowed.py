"""gguf-py's decoders, each call stretched by the share in $SLOWED_BY."""

import os
import time

from tensorproof.conformance.subjects.adapters import gguf_py

_SHARE = float(os.environ["SLOWED_BY"])


def dequantize(dtype, data):
    start = time.process_time()
    values = gguf_py.dequantize(dtype, data)
    end = time.process_time() + _SHARE * (time.process_time() - start)
    while time.process_time() < end:
        pass
    return values
