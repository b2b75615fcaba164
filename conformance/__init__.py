"""Asking and judging: the adapter contract, the worker, the comparisons and the reports."""

__all__: list[str] = []
