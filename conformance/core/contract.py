"""What an adapter may define: its hooks."""

# What a command in the place of an adapter begins with.
EXEC = "exec:"
HOOKS = (
    "load_safetensors",
    "load_safetensors_dir",
    "load_gguf",
    "load_gguf_split",
    "slice_safetensors",
    "save_safetensors",
    "save_gguf",
    "dequantize",
    "dequantize_into",
    "quantize",
    "dequantize_packed",
    "CODECS",
)


class Unsupported(Exception):
    """Raised by a hook that lacks a feature. It excuses nothing that is declared or mandatory."""
