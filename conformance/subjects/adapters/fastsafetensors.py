"""fastsafetensors on the CPU, without GPUDirect Storage."""

from pathlib import Path

import torch  # noqa: F401  (the library imports it only at the first load)
from fastsafetensors import fastsafe_open

from tensorproof import Checkpoint


def load_safetensors(path: Path) -> Checkpoint:
    with fastsafe_open([str(path)], nogds=True, device="cpu") as file:
        tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        return Checkpoint(tensors, file.metadata()[str(path)] or None)
