"""Inputs and cases of the device suite."""
