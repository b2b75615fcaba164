"""The layers for Black Forest Labs' checkpoints: FP8 with a scale for each row, and ModelOpt's NVFP4."""

from typing import Any

from diffusers.quantizers.bfl import utils as bfl

from tensorproof import Declares, Unsupported

_SCHEMES = ["fp8-channel-modelopt", "nvfp4-modelopt"]
_INPUTS = ("F32", "F16", "BF16")
DECLARES = {
    "dequantize_packed": Declares(arrays="torch", schemes=_SCHEMES),
    "quantize_packed": Declares(arrays="torch", schemes=_SCHEMES, inputs=_INPUTS),
    # On a CPU the weight is decoded, and then cast to the type of x.
    "linear_packed": Declares(
        arrays="torch", schemes=_SCHEMES, inputs=_INPUTS, compute={"F16": "F16", "BF16": "BF16"}
    ),
}


def dequantize_packed(tensors: dict[str, Any], config: dict[str, Any]) -> Any:
    weight, scales = _matrix(tensors), tensors["weight_scale"]
    if "weight_scale_2" in tensors:
        return bfl.dequantize_nvfp4(weight, scales, tensors["weight_scale_2"])
    return bfl.dequantize_fp8r(weight, scales.flatten())


def quantize_packed(weight: Any, config: dict[str, Any]) -> dict[str, Any]:
    parts = bfl.quantize_nvfp4(weight) if "NVFP4" in config["quant_algo"] else bfl.quantize_fp8r(weight)
    return dict(zip(("weight", "weight_scale", "weight_scale_2"), parts, strict=False))


def linear_packed(tensors: dict[str, Any], config: dict[str, Any]) -> Any:
    outputs, columns = _matrix(tensors).shape
    if "weight_scale_2" in tensors:
        layer = bfl.BFLNVFP4Linear(2 * columns, outputs, bias=False)
    else:
        layer = bfl.BFLFP8RLinear(columns, outputs, bias=False)
        tensors = tensors | {"weight_scale": tensors["weight_scale"].flatten()}
    # Only the GPU kernel reads NVFP4's input_scale, which a layer may lack.
    layer.load_state_dict(tensors, strict=False)

    def multiply(x: Any) -> Any:
        layer.compute_dtype = x.dtype
        return layer(x)

    return multiply


def _matrix(tensors: dict[str, Any]) -> Any:
    if tensors["weight"].ndim != 2:
        raise Unsupported("its layers take no stack of experts")
    return tensors["weight"]
