"""diffusers: its GGUF loader, decoders and linear layer, and its FP8 and NVFP4 layers."""

from tensorproof.conformance.subjects.adapters.diffusers import blocks, packed

load_gguf = blocks.load_gguf
dequantize = blocks.dequantize
linear = blocks.linear
dequantize_packed = packed.dequantize_packed
quantize_packed = packed.quantize_packed
linear_packed = packed.linear_packed
DECLARES = blocks.DECLARES | packed.DECLARES
