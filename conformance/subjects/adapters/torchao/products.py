"""`linear` with a tensor of one byte a weight. FP8 also quantizes each row of x; int8 leaves x as it is."""

from typing import Any

import torch
from torchao.float8.inference import Float8MMConfig
from torchao.quantization import Float8Tensor, Int8Tensor, PerRow
from torchao.quantization.quantize_.workflows import QuantizeTensorToFloat8Kwargs

from tensorproof import Declares, Unsupported
from tensorproof.conformance.subjects.adapters.torchao.packed import block_of

DECLARES = Declares(
    arrays="torch",
    schemes=["torchao"],
    inputs=("F32", "F16", "BF16"),
    compute={"F16": "F16", "BF16": "BF16"},
    fp8_activations={"torchao-fp8": "row"},
)


def linear_packed(tensors: dict[str, Any], config: dict[str, Any]) -> Any:
    codes, scales = tensors["_weight_qdata"], tensors["_weight_scale"]
    if codes.ndim != 2:
        raise Unsupported("its linear takes no stack of experts")
    if codes.dtype == torch.int8:
        zeros = tensors.get("_weight_zero_point")
        weight = Int8Tensor(codes, scales, block_of(codes, scales), torch.float32, zero_point=zeros)
    else:
        weight = _fp8_by_row(codes, scales)
    return lambda x: torch.nn.functional.linear(x, weight)


def _fp8_by_row(codes: Any, scales: Any) -> Any:
    # Where x has a scale for each row, the weight needs one too.
    scales = scales.expand(len(codes), 1).contiguous()
    return Float8Tensor(
        codes,
        scales,
        block_of(codes, scales),
        mm_config=Float8MMConfig(),
        act_quant_kwargs=QuantizeTensorToFloat8Kwargs(granularity=PerRow()),
        dtype=torch.float32,
    )
