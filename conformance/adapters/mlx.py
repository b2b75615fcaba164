"""`mlx.core.load`."""

from pathlib import Path
from typing import Any

import mlx.core as mx

from tensorproof import Checkpoint, Declares

# mlx has no 8-bit float arrays.
DECLARES = Declares(raw_bytes=("F8_E4M3", "F8_E8M0"))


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
    scales, biases = scales.astype(mx.float32), biases.astype(mx.float32)
    return mx.dequantize(codes[None], scales[None], biases[None], group_size=32, bits=bits)[0]
