"""The torch decoders in transformers: GGUF block types, FP8 blocks and gpt-oss experts."""

from typing import Any

from transformers.integrations.finegrained_fp8 import Fp8Dequantize
from transformers.integrations.gguf import dequant
from transformers.integrations.mxfp4 import convert_moe_packed_tensors

from tensorproof import Declares, Unsupported
from tensorproof.reference.dtypes.table import DTYPES

DECLARES = Declares(arrays="torch")


def dequantize(dtype: str, data: Any) -> Any:
    return dequant.dequantize(data.flatten(), DTYPES[dtype].ggml_id).reshape(len(data), -1)


def dequantize_packed(tensors: dict[str, Any], config: dict[str, Any]) -> Any:
    if config.get("quant_method") in ("fp8", "mxfp8") and "weight_scale_inv" in tensors:
        return Fp8Dequantize(None).convert(tensors)["weight"]
    if config.get("quant_method") == "mxfp4":
        blocks, scales = (tensors[name] for name in sorted(tensors))
        return convert_moe_packed_tensors(blocks, scales).transpose(1, 2)
    raise Unsupported("transformers leaves this scheme to other libraries")
