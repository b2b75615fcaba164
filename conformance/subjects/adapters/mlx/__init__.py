"""mlx: its loaders and writers, its conversions of small floats, and its quantized layers."""

from tensorproof.conformance.subjects.adapters.mlx import files, floats, packed

load_safetensors = files.load_safetensors
load_gguf = files.load_gguf
save_safetensors = files.save_safetensors
save_gguf = files.save_gguf
dequantize = floats.dequantize
quantize = floats.quantize
dequantize_packed = packed.dequantize_packed
quantize_packed = packed.quantize_packed
linear_packed = packed.linear_packed
DECLARES = files.DECLARES | packed.DECLARES | {"quantize": floats.DECLARES}
