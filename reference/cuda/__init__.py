"""The CUDA decoders."""
