"""Optimizer-state codecs, and a store of named states over any codec."""

from tensorproof.reference.codecs.blockwise import dynamic4, dynamic8, fp8, linear4
from tensorproof.reference.codecs.casts import bf16_stochastic
from tensorproof.reference.codecs.catalogue import CODECS
from tensorproof.reference.codecs.store import StateStore
from tensorproof.reference.codecs.thresholded import sparse

__all__ = ["CODECS", "StateStore", "bf16_stochastic", "dynamic4", "dynamic8", "fp8", "linear4", "sparse"]
