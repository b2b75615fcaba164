"""Judging `linear` and `linear_packed`."""
