"""Conversions of small floats."""

from typing import Any

import mlx.core as mx

from tensorproof import Declares

_HALVES = {"F16": mx.float16, "BF16": mx.bfloat16}
DECLARES = Declares(overflow={"F8_E4M3": "saturate", "F16": "inf", "BF16": "inf"})


def dequantize(dtype: str, data: Any) -> Any:
    if dtype == "F8_E4M3":
        return mx.from_fp8(mx.array(data), mx.float32)
    return mx.view(mx.array(data), _HALVES[dtype]).astype(mx.float32)


def quantize(dtype: str, values: Any) -> Any:
    return mx.to_fp8(mx.array(values)) if dtype == "F8_E4M3" else mx.array(values).astype(_HALVES[dtype])
