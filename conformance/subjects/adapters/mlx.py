"""mlx's loaders and writers, its conversions of small floats, and its quantized layers."""

from pathlib import Path
from typing import Any

import mlx.core as mx

from tensorproof import Checkpoint, Declares

_HALVES = {"F16": mx.float16, "BF16": mx.bfloat16}
_EXPANDED = ("Q4_0", "Q4_1", "Q8_0")
DECLARES = {
    # mlx has no 8-bit float arrays.
    "load_safetensors": Declares(raw_bytes=("F8_E4M3", "F8_E8M0")),
    # It keeps these types as unsigned codes with an f16 scale and bias.
    "load_gguf": Declares(
        compute=dict.fromkeys(_EXPANDED, "F16"), zero_point_form={"Q4_0": True, "Q8_0": True}
    ),
    "quantize": Declares(overflow={"F8_E4M3": "saturate", "F16": "inf", "BF16": "inf"}),
    "dequantize_packed": Declares(schemes=["mlx", "mlx-affine-int1", "mlx-nvfp4-global"]),
}


def load_safetensors(path: Path) -> Checkpoint:
    tensors, metadata = mx.load(str(path), format="safetensors", return_metadata=True)
    mx.eval(tensors)
    return Checkpoint(tensors, metadata)


def load_gguf(path: Path) -> Checkpoint:
    tensors, metadata = mx.load(str(path), format="gguf", return_metadata=True)
    for name in [name for name, array in tensors.items() if array.dtype == mx.uint32]:
        layer = name[: -len(".weight")]
        tensors[name] = _expand(tensors[name], tensors.pop(f"{layer}.scales"), tensors.pop(f"{layer}.biases"))
    mx.eval(tensors)
    return Checkpoint(
        tensors, {key: it.tolist() if isinstance(it, mx.array) else it for key, it in metadata.items()}
    )


def _expand(codes: Any, scales: Any, biases: Any) -> Any:
    """Q4_0, Q4_1 and Q8_0 are loaded as three arrays, with a scale for every 32 elements."""
    bits = codes.shape[-1] // scales.shape[-1]
    return mx.dequantize(codes[None], scales[None], biases[None], group_size=32, bits=bits)[0]


def save_safetensors(path: Path, tensors: dict[str, Any], metadata: Any) -> None:
    mx.save_safetensors(str(path), {name: mlx_array(it) for name, it in tensors.items()}, metadata)


def save_gguf(path: Path, tensors: dict[str, Any], metadata: dict[str, Any]) -> None:
    values = {key: it if isinstance(it, str | list) else mlx_array(it) for key, it in metadata.items()}
    mx.save_gguf(str(path), {name: mlx_array(it) for name, it in tensors.items()}, values)


def dequantize(dtype: str, data: Any) -> Any:
    if dtype == "F8_E4M3":
        return mx.from_fp8(mx.array(data), mx.float32)
    return mx.view(mx.array(data), _HALVES[dtype]).astype(mx.float32)


def quantize(dtype: str, values: Any) -> Any:
    return mx.to_fp8(mx.array(values)) if dtype == "F8_E4M3" else mx.array(values).astype(_HALVES[dtype])


def dequantize_packed(tensors: dict[str, Any], config: dict[str, Any]) -> Any:
    arrays = [mlx_array(tensors[name]) for name in ("weight", "scales", "biases") if name in tensors]
    settings = {key: config[key] for key in ("group_size", "bits", "mode") if key in config}
    if "global_scale" not in tensors:
        return mx.dequantize(*arrays, **settings)
    wide = mlx_array(tensors["global_scale"])
    if not wide.ndim:
        return mx.dequantize(*arrays, **settings, global_scale=wide)
    # It takes one global scale at a time.
    experts = zip(*arrays, wide, strict=True)
    return mx.stack([mx.dequantize(*own, **settings, global_scale=scale) for *own, scale in experts])


def mlx_array(array: Any) -> Any:
    """mlx does not know the bfloat16 of ml_dtypes, and narrows float64 unless it is asked for."""
    if isinstance(array, mx.array):
        return array
    if array.dtype.name == "bfloat16":
        return mx.view(mx.array(array.view("u2")), mx.bfloat16)
    return mx.array(array[...], mx.float64 if array.dtype.name == "float64" else None)
