"""Conversion of stored bytes between the two byte orders."""

import numpy as np

from tensorproof.reference.dtypes.records import DType


def swap_bytes(dtype: DType, data: bytes | memoryview) -> bytes:
    """Reverse every stored number. `data` must hold whole blocks."""
    if dtype.bits <= 8:
        return bytes(data)
    size = dtype.bits // 8
    word = size // 2 if dtype.kind == "complex" else size
    runs = [(field.offset, field.end, field.word.size) for field in dtype.layout] or [(0, size, word)]
    order = np.concatenate(
        [np.arange(start, end).reshape(-1, width)[:, ::-1].ravel() for start, end, width in runs]
    )
    return np.frombuffer(data, np.uint8).reshape(-1, size).take(order, axis=1).tobytes()
