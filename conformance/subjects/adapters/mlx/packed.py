"""Quantized layers: their weights, making them, and products with them."""

from typing import Any

import mlx.core as mx

from tensorproof import Declares, Unsupported
from tensorproof.conformance.subjects.adapters.mlx.arrays import mlx_array

_NAMES = ("weight", "scales", "biases")
DECLARES = {
    "dequantize_packed": Declares(schemes=["mlx", "mlx-affine-int1", "mlx-nvfp4-global"]),
    "quantize_packed": Declares(
        schemes=["mlx", "mlx-affine-int1", "mlx-nvfp4-global"], inputs=("F32", "F16", "BF16")
    ),
    "linear_packed": Declares(
        schemes=["mlx", "mlx-affine-int1"],
        inputs=("F32", "F16", "BF16"),
        compute={"F16": "F16", "BF16": "BF16"},
    ),
}


def dequantize_packed(tensors: dict[str, Any], config: dict[str, Any]) -> Any:
    arrays, settings = _arguments(tensors, config)
    if "global_scale" not in tensors:
        return mx.dequantize(*arrays, **settings)
    wide = mlx_array(tensors["global_scale"])
    if not wide.ndim:
        return mx.dequantize(*arrays, **settings, global_scale=wide)
    # It takes one global scale at a time.
    experts = zip(*arrays, wide, strict=True)
    return mx.stack([mx.dequantize(*own, **settings, global_scale=scale) for *own, scale in experts])


def quantize_packed(weight: Any, config: dict[str, Any]) -> Any:
    array = mlx_array(weight)
    wide = {"global_scale": mx.abs(array).max().astype(mx.float32)} if config.get("global_scale") else {}
    arrays = mx.quantize(array, **_settings(config), **wide)
    return dict(zip(_NAMES, arrays, strict=False)) | wide


def linear_packed(tensors: dict[str, Any], config: dict[str, Any]) -> Any:
    if "global_scale" in tensors:
        raise Unsupported("its products take a global scale only on a GPU")
    arrays, settings = _arguments(tensors, config)

    def multiply(x: Any, experts: Any = None) -> Any:
        if experts is None:
            y = mx.quantized_matmul(mlx_array(x), *arrays, **settings)
        else:
            # It chooses an expert for each matrix, so each row becomes one.
            y = mx.gather_qmm(mlx_array(x)[:, None], *arrays, rhs_indices=mlx_array(experts), **settings)[
                :, 0
            ]
        mx.eval(y)
        return y

    return multiply


def _arguments(tensors: dict[str, Any], config: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
    arrays = [mlx_array(tensors[name]) for name in _NAMES if name in tensors]
    return arrays, _settings(config)


def _settings(config: dict[str, Any]) -> dict[str, Any]:
    return {key: config[key] for key in ("group_size", "bits", "mode") if key in config}
