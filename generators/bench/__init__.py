"""Inputs and cases of the bench suite."""
