"""The GGUF cases."""
