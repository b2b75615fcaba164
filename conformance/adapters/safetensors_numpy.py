"""safetensors, through its NumPy front end."""

from pathlib import Path

from safetensors import safe_open

from tensorproof.conformance.adapters.official import read_safe_open


def load_safetensors(path: Path) -> object:
    return read_safe_open(safe_open, path, "np")
