"""Inputs and cases for decoders and encoders."""
