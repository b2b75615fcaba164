"""The GGUF builder and cases."""
