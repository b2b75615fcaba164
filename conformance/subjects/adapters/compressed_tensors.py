"""The decompressors of compressed-tensors, and its reader of DeepSeek's FP8 blocks."""

from typing import Any

import torch
from compressed_tensors.compressors import BaseCompressor
from compressed_tensors.entrypoints.convert import FP8BlockDequantizer
from compressed_tensors.quantization import QuantizationScheme

from tensorproof import Declares, Unsupported

DECLARES = Declares(arrays="torch")


def dequantize_packed(tensors: dict[str, Any], config: dict[str, Any]) -> Any:
    method = config.get("quant_method")
    if method == "fp8" and "weight_block_size" in config:
        if tensors["weight_scale_inv"].dtype == torch.uint8:
            raise Unsupported("it takes exponents as F8_E8M0, and would read U8 as linear scales")
        reader = FP8BlockDequantizer(
            targets=["layer"], weight_block_size=config["weight_block_size"], dtype=torch.float32
        )
        return reader.process({f"layer.{name}": tensor for name, tensor in tensors.items()})["layer.weight"]
    if method != "compressed-tensors":
        raise Unsupported("not a compressed-tensors layer")
    (group,) = config["config_groups"].values()
    compressor = BaseCompressor.get_value_from_registry(group.get("format") or config["format"])
    return compressor.decompress(tensors, QuantizationScheme.model_validate(group))["weight"]
