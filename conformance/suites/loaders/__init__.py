"""Judging loaders and slicers."""
