"""Judging writers."""
