"""Packed quantized checkpoints."""

from typing import Any

dequantize_packed: Any = None
