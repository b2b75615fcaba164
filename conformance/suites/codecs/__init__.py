"""The codecs suite."""
