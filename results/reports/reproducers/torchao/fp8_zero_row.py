"""In FP8, a row of zeros becomes NaN, whether of weights or of activations, since its scale is 0.

Setting `hp_value_lb` avoids it; the default is None.

Cases: matmul.torchao-fp8/extremes export.torchao-fp8/*zero* export.torchao-fp8/subnormal

Prints:
    activations: want 0.0, got nan
    weights: want 0.0, got nan
"""

import torch
from torchao.float8.inference import Float8MMConfig
from torchao.quantization import Float8Tensor, PerRow
from torchao.quantization.quantize_.workflows import QuantizeTensorToFloat8Kwargs

weight, x = torch.ones(16, 32), torch.tensor([[0.0], [1.0]]).repeat(1, 32)
quantized = Float8Tensor.from_hp(
    weight,
    granularity=PerRow(),
    mm_config=Float8MMConfig(),
    act_quant_kwargs=QuantizeTensorToFloat8Kwargs(granularity=PerRow()),
)
want, got = (torch.nn.functional.linear(x, it)[0, 0].item() for it in (weight, quantized))
print(f"activations: want {want}, got {got}")
print(f"weights: want 0.0, got {Float8Tensor.from_hp(x, granularity=PerRow()).dequantize()[0, 0].item()}")
