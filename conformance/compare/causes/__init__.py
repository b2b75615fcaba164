"""Likely causes. One is given only if it predicts the wrong elements and the right ones."""
