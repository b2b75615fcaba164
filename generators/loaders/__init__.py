"""Inputs and cases for loaders: single files, sets of them, huge ones and slices."""
