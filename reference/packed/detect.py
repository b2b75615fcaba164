"""From a config to the reader of its scheme."""

from collections.abc import Callable, Mapping
from typing import Any

from tensorproof.reference.blocks.terms import Array
from tensorproof.reference.packed.bitsandbytes import read_bitsandbytes
from tensorproof.reference.packed.compressed import read_compressed
from tensorproof.reference.packed.floats import read_fp8, read_gptoss, read_modelopt, read_mxfp8
from tensorproof.reference.packed.given import Given, InvalidLayer
from tensorproof.reference.packed.grids import GridLayer
from tensorproof.reference.packed.integers import read_awq, read_gptq, read_mlx
from tensorproof.reference.packed.layer import Layer

_READERS: dict[str, Callable[[Given], Layer]] = {
    "fp8": read_fp8,
    "mxfp8": read_mxfp8,
    "mxfp4": read_gptoss,
    "modelopt": read_modelopt,
    "compressed-tensors": read_compressed,
    "bitsandbytes": read_bitsandbytes,
    "gptq": read_gptq,
    "awq": read_awq,
}
# What tells the method of a config that has no quant_method.
_MARKERS = {"quant_algo": "modelopt", "load_in_4bit": "bitsandbytes"}
# No writer of these leaves a partial group, so one means that the codes were cut.
_WHOLE_GROUPS = ("nvfp4", "mxfp4", "mxfp8-ct", "mxfp8-modelopt", "mlx", "awq")


def read_layer(tensors: Mapping[str, Any], config: Mapping[str, Any]) -> Layer:
    """Check a layer without decoding it. Takes what `dequantize_packed` takes; raises `InvalidLayer`."""
    layer = _read(tensors, config)
    if isinstance(layer, GridLayer) and layer.scheme.startswith(_WHOLE_GROUPS):
        codes, scale, inputs = layer.parts["codes"], layer.parts["scale"], layer.shape[-1]
        if inputs % (width := scale.layout.block[1] or inputs):
            found = f"tensor {codes.name!r} holds {inputs:,} inputs"
            raise InvalidLayer(f"{found}, which do not fill the groups of {width:,} in {scale.name!r}")
    return layer


def _read(tensors: Mapping[str, Any], config: Mapping[str, Any]) -> Layer:
    given = Given(tensors, config)
    implied = next((method for key, method in _MARKERS.items() if key in config), None)
    if given.config.get("quant_method", implied) is None:
        if "bits" in config or "mode" in config:
            return read_mlx(given)
        if any(str(name).endswith(".blocks") for name in tensors):
            return read_gptoss(given)
    return _READERS[given.config.choice("quant_method", _READERS, implied)](given)


def dequantize_packed(tensors: Mapping[str, Any], config: Mapping[str, Any]) -> Array:
    """The float32 weight of one layer: `[outputs, inputs]`, or `[experts, outputs, inputs]`.

    `tensors` maps the layer's names without their prefix to arrays or `Tensor`s. `config` is the
    `quantization_config` of config.json, or for MLX its `quantization`.
    """
    return read_layer(tensors, config).decode()
