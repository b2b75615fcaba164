"""What is right. This package is also an adapter: `pytest --impl=reference`."""

from tensorproof.reference.gguf_reader import load_gguf
from tensorproof.reference.safetensors_reader import load_safetensors

__all__ = ["load_gguf", "load_safetensors"]
