"""Packed quantized checkpoints: layers whose codes and scales lie in neighbouring tensors."""

from tensorproof.reference.packed.detect import dequantize_packed, read_layer
from tensorproof.reference.packed.given import InvalidLayer
from tensorproof.reference.packed.layer import Layer
from tensorproof.reference.packed.schemes import SCHEMES

__all__ = ["SCHEMES", "InvalidLayer", "Layer", "dequantize_packed", "read_layer"]
