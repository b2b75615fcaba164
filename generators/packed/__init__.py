"""Inputs and cases of the packed suite."""
