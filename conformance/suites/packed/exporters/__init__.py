"""Judging `quantize_packed`: the reference reads its tensors, and the laws of quantizers apply."""
