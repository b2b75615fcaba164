"""Packed layers as a checkpoint folder."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tensorproof.generators.packed.layers import PackedLayer
from tensorproof.reference.atomic import write_atomically
from tensorproof.reference.mapped import StrPath
from tensorproof.reference.safetensors_writer import save_safetensors


def write_checkpoint(
    folder: StrPath,
    layers: Mapping[str, PackedLayer],
    plain: Mapping[str, Any] | None = None,
    model_config: Mapping[str, Any] | None = None,
) -> None:
    """Write model.safetensors and config.json.

    `layers` go by module name, such as `model.layers.0.mlp.up_proj`, and share one config. `plain` has
    the other tensors, and `model_config` the rest of config.json.
    """
    first = next(iter(layers.values()), None)
    if first is None or any(layer.config != first.config for layer in layers.values()):
        raise ValueError("a checkpoint needs at least one layer, and the same config in all")
    tensors = {
        f"{module}.{name}": it for module, layer in layers.items() for name, it in layer.tensors.items()
    }
    config = json.dumps({**(model_config or {}), first.config_key: first.config}, indent=2)
    save_safetensors(Path(folder, "model.safetensors"), {**(plain or {}), **tensors}, {"format": "pt"})
    write_atomically(Path(folder, "config.json"), f"{config}\n".encode())
