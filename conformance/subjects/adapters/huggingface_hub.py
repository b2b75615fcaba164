"""huggingface_hub's `load_torch_model`, into a module that keeps whatever it is given."""

from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch  # noqa: F401  (the library imports it only at the first load)
from huggingface_hub import load_torch_model


def load_safetensors_dir(path: Path) -> dict[str, Any]:
    tensors: dict[str, Any] = {}
    model = SimpleNamespace(
        load_state_dict=lambda part, strict: tensors.update(part), state_dict=tensors.copy
    )
    load_torch_model(model, path)
    return tensors
