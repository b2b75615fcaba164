"""The CPU kernels for 4-bit, 8-bit and FP8 weights."""

from functools import cache
from typing import Any

import torch

from tensorproof import Declares, Unsupported

# On a CPU, `_scaled_mm` takes no scales by block.
_FP8_SCHEMES = (
    "fp8-tensor",
    "fp8-tensor-ct",
    "fp8-tensor-modelopt",
    "fp8-channel-ct",
    "fp8-channel-modelopt",
    "fbgemm-fp8",
)
_FP8 = torch.float8_e4m3fn
DECLARES = Declares(
    arrays="torch",
    schemes=["ct-int4", "ct-unpacked-int8", *_FP8_SCHEMES],
    inputs=("F32", "F16", "BF16"),
    fp8_activations=dict.fromkeys(_FP8_SCHEMES, "row"),
)


def linear_packed(tensors: dict[str, Any], config: dict[str, Any]) -> Any:
    if tensors.keys() & {"weight_zero_point", "weight_g_idx"}:
        raise Unsupported("its kernels take no integer zero points, and no activation order")
    codes = tensors["weight_packed" if "weight_packed" in tensors else "weight"]
    scales = tensors["weight_scale"]
    if codes.ndim != 2:
        raise Unsupported("its kernels take no stack of experts")
    if "weight_packed" in tensors:
        return _int4(codes, scales, inputs=int(tensors["weight_shape"][1]))
    by_output = scales.flatten().expand(len(codes)).contiguous()
    return _int8(codes, by_output) if codes.dtype == torch.int8 else _fp8(codes, by_output.float())


def _int4(words: Any, scales: Any, inputs: int) -> Any:
    codes = (words[..., None] >> torch.arange(0, 32, 4, dtype=torch.int32) & 15).flatten(1)[:, :inputs]
    repacked = torch._convert_weight_to_int4pack_for_cpu(codes.contiguous(), 1)
    # A weight is (code - 8) * scale + offset. The kernel wants the pairs in the type of x.
    pairs_as = cache(torch.stack([scales.T, torch.zeros_like(scales.T)], dim=-1).to)
    group = inputs // scales.shape[1]
    return lambda x: torch._weight_int4pack_mm_for_cpu(x, repacked, group, pairs_as(x.dtype))


def _int8(codes: Any, scales: Any) -> Any:
    scales_as = cache(scales.to)
    return lambda x: torch._weight_int8pack_mm(x, codes, scales_as(x.dtype))


def _fp8(codes: Any, scales: Any) -> Any:
    def multiply(x: Any) -> Any:
        # The kernel leaves it to its caller to quantize x.
        peaks = x.abs().amax(dim=1, keepdim=True).float()
        x_scales = torch.where(peaks == 0, 1, peaks / torch.finfo(_FP8).max)
        return torch._scaled_mm((x / x_scales).to(_FP8), codes.T, x_scales, scales[None], out_dtype=x.dtype)

    return multiply
