"""Packed layers: the inputs of the packed suite, and small checkpoints."""

from tensorproof.generators.packed.folders import write_checkpoint
from tensorproof.generators.packed.layers import PackedLayer
from tensorproof.generators.packed.patterns import random_layer
from tensorproof.generators.packed.quantizing import pack_weights

__all__ = ["PackedLayer", "pack_weights", "random_layer", "write_checkpoint"]
