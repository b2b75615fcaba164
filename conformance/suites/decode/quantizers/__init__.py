"""Judging `quantize` on block types, which have no one right encoding."""
