"""Inputs and cases of the optimizers suite."""
