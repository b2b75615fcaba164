"""tinygrad's `safe_load` and `gguf_load`. Its CPU device needs clang; DEV chooses another."""

import os
import shutil
from pathlib import Path
from typing import Any

os.environ.setdefault("DEV", "CPU" if shutil.which("clang") else "PYTHON")

from tinygrad.llm.gguf import gguf_load
from tinygrad.nn.state import inverse_safe_dtypes, safe_load

from tensorproof import Checkpoint, Tensor


def load_safetensors(path: Path) -> dict[str, Tensor]:
    return {name: _stored(tensor) for name, tensor in safe_load(path).items()}


def load_gguf(path: Path) -> Checkpoint:
    metadata, tensors = gguf_load(path)
    return Checkpoint({name: _stored(tensor) for name, tensor in tensors.items()}, metadata)


def _stored(tensor: Any) -> Tensor:
    # The public `data` refuses the dtypes that Python's memoryview lacks.
    data = bytes(tensor.to(None)._data()) if tensor.numel() else b""
    return Tensor(inverse_safe_dtypes[tensor.dtype], tensor.shape, data)
