"""The safetensors cases."""
