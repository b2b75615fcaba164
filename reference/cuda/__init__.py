"""Exact CUDA decoders of the 27 block types and the small floats, for CuPy arrays.

CuPy is imported at the first call, so the source can be had without it.
"""

from tensorproof.reference.cuda.launch import dequantize, dequantize_into

__all__ = ["dequantize", "dequantize_into"]
