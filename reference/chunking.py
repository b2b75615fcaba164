"""Cutting a stored tensor into parts that decode alone."""


class CantChunk(ValueError):
    """A cut is illegal, or a memory budget is impossible."""
