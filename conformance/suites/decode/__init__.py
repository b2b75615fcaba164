"""Judging decoders and encoders."""
