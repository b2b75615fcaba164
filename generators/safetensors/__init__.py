"""The safetensors builder and cases."""
