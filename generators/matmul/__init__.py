"""Inputs and cases of the matmul suite."""
