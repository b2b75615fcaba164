"""The compressors and decompressors of compressed-tensors, and its reader of DeepSeek's FP8 blocks."""

from typing import Any

import torch
from compressed_tensors.compressors import BaseCompressor
from compressed_tensors.entrypoints.convert import FP8BlockDequantizer
from compressed_tensors.quantization import QuantizationScheme
from compressed_tensors.quantization.utils import calculate_qparams, generate_gparam

from tensorproof import Declares, Unsupported

DECLARES = {
    "dequantize_packed": Declares(arrays="torch"),
    "quantize_packed": Declares(arrays="torch", inputs=("F32", "F16", "BF16")),
}


def dequantize_packed(tensors: dict[str, Any], config: dict[str, Any]) -> Any:
    method = config.get("quant_method")
    if method == "fp8" and "weight_block_size" in config:
        if tensors["weight_scale_inv"].dtype == torch.uint8:
            raise Unsupported("it takes exponents as F8_E8M0, and would read U8 as linear scales")
        reader = FP8BlockDequantizer(
            targets=["layer"], weight_block_size=config["weight_block_size"], dtype=torch.float32
        )
        return reader.process({f"layer.{name}": tensor for name, tensor in tensors.items()})["layer.weight"]
    compressor, scheme = _compressor(config)
    return compressor.decompress(tensors, scheme)["weight"]


def quantize_packed(weight: Any, config: dict[str, Any]) -> Any:
    compressor, scheme = _compressor(config)
    settings, (low, high) = scheme.weights, _observed(weight, scheme.weights)
    wide = generate_gparam(low.min(), high.max()) if settings.strategy == "tensor_group" else None
    scale, zero_point = calculate_qparams(low, high, settings, global_scale=wide)
    # They are parameters of the module, and so have its dtype.
    state = {"weight": weight, "weight_scale": scale.to(weight.dtype), "weight_zero_point": zero_point}
    return compressor.compress(state | ({} if wide is None else {"weight_global_scale": wide}), scheme)


def _compressor(config: dict[str, Any]) -> tuple[Any, Any]:
    if config.get("quant_method") != "compressed-tensors":
        raise Unsupported("not a compressed-tensors layer")
    (group,) = config["config_groups"].values()
    compressor = BaseCompressor.get_value_from_registry(group.get("format") or config["format"])
    return compressor, QuantizationScheme.model_validate(group)


def _observed(weight: Any, settings: Any) -> tuple[Any, Any]:
    """The least and the largest weight under each scale. The library leaves that to its callers."""
    if settings.strategy == "tensor":
        return weight.min(), weight.max()
    height, width = settings.block_structure or (1, settings.group_size or weight.shape[1])
    padded = torch.nn.functional.pad(weight, (0, -weight.shape[1] % width, 0, -len(weight) % height))
    tiles = padded.unflatten(1, (-1, width)).unflatten(0, (-1, height))
    return tiles.amin(dim=(1, 3)), tiles.amax(dim=(1, 3))
