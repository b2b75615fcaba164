"""Models of several files: safetensors shards and split GGUF."""
