"""Inputs and cases for writers."""
