"""Inputs and cases of the codecs suite."""
