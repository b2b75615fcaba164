"""Loaders and writers."""

from pathlib import Path
from typing import Any

import mlx.core as mx

from tensorproof import Checkpoint, Declares
from tensorproof.conformance.subjects.adapters.mlx.arrays import mlx_array

_EXPANDED = ("Q4_0", "Q4_1", "Q8_0")
DECLARES = {
    # mlx has no 8-bit float arrays.
    "load_safetensors": Declares(raw_bytes=("F8_E4M3", "F8_E8M0")),
    # It keeps these types as unsigned codes with an f16 scale and bias.
    "load_gguf": Declares(
        compute=dict.fromkeys(_EXPANDED, "F16"), zero_point_form={"Q4_0": True, "Q8_0": True}
    ),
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
