"""From NumPy's arrays to mlx's."""

from typing import Any

import mlx.core as mx


def mlx_array(array: Any) -> Any:
    """mlx does not know the bfloat16 of ml_dtypes, and narrows float64 unless it is asked for."""
    if isinstance(array, mx.array):
        return array
    if array.dtype.name == "bfloat16":
        return mx.view(mx.array(array.view("u2")), mx.bfloat16)
    return mx.array(array[...], mx.float64 if array.dtype.name == "float64" else None)
