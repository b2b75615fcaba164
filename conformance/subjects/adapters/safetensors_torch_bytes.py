"""`safetensors.torch.load`, which takes bytes. It must read every dtype that the library saves."""

from pathlib import Path

import torch
from safetensors import deserialize
from safetensors.torch import load, save

from tensorproof import Declares


def load_safetensors(path: Path) -> object:
    return load(path.read_bytes())


def _saved_as(dtype: torch.dtype) -> str | None:
    try:
        saved = save({"a": torch.zeros(16, dtype=torch.uint8).view(dtype)})
    except Exception:
        return None
    return str(deserialize(saved)[0][1]["dtype"])


_TORCH_DTYPES = {value for value in vars(torch).values() if isinstance(value, torch.dtype)}
DECLARES = Declares(
    dtypes={name for dtype in _TORCH_DTYPES if "q" not in str(dtype) and (name := _saved_as(dtype))}
)
