"""Packed layers as a checkpoint folder."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tensorproof.generators.packed.layers import PackedLayer
from tensorproof.reference.gguf.writer import save_gguf
from tensorproof.reference.packed import read_layer
from tensorproof.reference.packed.configs import MISTRAL_FILE
from tensorproof.reference.packed.conventions.comfy import MARKER, METADATA_KEY
from tensorproof.reference.packed.overrides import without
from tensorproof.reference.safetensors.writer import save_safetensors
from tensorproof.reference.storage.atomic import write_atomically
from tensorproof.reference.storage.mapped import StrPath
from tensorproof.reference.tensors import Tensor


def write_checkpoint(
    folder: StrPath,
    layers: Mapping[str, PackedLayer],
    plain: Mapping[str, Any] | None = None,
    model_config: Mapping[str, Any] | None = None,
) -> None:
    """Write model.safetensors and config.json, with the config where the scheme's own tools put it.

    `layers` go by module name, such as `model.layers.0.mlp.up_proj`, and share one config. `plain` has
    the other tensors, and `model_config` the rest of config.json. For `gguf-scaled` the file is
    model.gguf.
    """
    first = next(iter(layers.values()), None)
    if first is None or any(layer.config != first.config for layer in layers.values()):
        raise ValueError("a checkpoint needs at least one layer, and the same config in all")
    tensors = {
        f"{module}.{name}": it for module, layer in layers.items() for name, it in layer.tensors.items()
    }
    tensors, folder = {**(plain or {}), **tensors}, Path(folder)
    if first.config.get("quant_method") == "gguf":
        _save_as_gguf(folder / "model.gguf", tensors, layers)
        return
    files, metadata = {"config.json": dict(model_config or {})}, {"format": "pt"}
    if first.config.get("format") == MARKER:
        tensors[MARKER] = Tensor("F8_E4M3", (0,), b"")
    elif first.config.get("quant_method") == "comfy":
        own = without(first.config, "quant_method")
        metadata[METADATA_KEY] = json.dumps({"format_version": "1.0", "layers": dict.fromkeys(layers, own)})
    else:
        home = MISTRAL_FILE if "qformat_weight" in first.config else "config.json"
        files.setdefault(home, {})[first.config_key] = first.config
    save_safetensors(folder / "model.safetensors", tensors, metadata)
    for name, values in files.items():
        write_atomically(folder / name, f"{json.dumps(values, indent=2)}\n".encode())


def _save_as_gguf(path: Path, tensors: dict[str, Any], layers: Mapping[str, PackedLayer]) -> None:
    for module, layer in layers.items():
        shape = read_layer(layer.tensors, layer.config).shape
        tensors[f"{module}.weight"] = Tensor(layer.config["dtype"], shape, layer.tensors["weight"].data)
    save_gguf(path, tensors, {"general.architecture": "llama"})
