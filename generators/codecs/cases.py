"""The codecs cases."""
