"""GGUF files and block types. The loader parses with gguf-py, and the decoders compute in F16."""

from pathlib import Path
from typing import Any

from diffusers.models.model_loading_utils import load_gguf_checkpoint
from diffusers.quantizers.gguf.utils import GGUFLinear, GGUFParameter, dequantize_gguf_tensor
from gguf import GGMLQuantizationType

from tensorproof import Checkpoint, Declares, Tensor
from tensorproof.conformance.subjects.adapters.official import HEADER_FIELDS

DECLARES = {
    "dequantize": Declares(arrays="torch", compute="F16"),
    "linear": Declares(
        arrays="torch", inputs=("F32", "F16", "BF16"), compute={"F32": "F16", "F16": "F16", "BF16": "BF16"}
    ),
}


def load_gguf(path: Path) -> Checkpoint:
    state = load_gguf_checkpoint(path)
    metadata = {key: value for key, value in state.metadata.items() if key not in HEADER_FIELDS}
    return Checkpoint({name: _stored(tensor) for name, tensor in state.items()}, metadata)


def dequantize(dtype: str, data: Any) -> Any:
    return dequantize_gguf_tensor(GGUFParameter(data, quant_type=GGMLQuantizationType[dtype]))


def linear(dtype: str, data: Any) -> Any:
    weight = GGUFParameter(data, quant_type=GGMLQuantizationType[dtype])
    outputs, inputs = weight.quant_shape
    layer = GGUFLinear(inputs, outputs, device="meta")
    layer.weight = weight

    def multiply(x: Any) -> Any:
        layer.compute_dtype = x.dtype
        return layer(x)

    return multiply


def _stored(tensor: Any) -> Any:
    if not isinstance(tensor, GGUFParameter):
        return tensor
    return Tensor(tensor.quant_type.name, tensor.quant_shape, tensor.as_tensor().numpy())
