"""Matrix products by quantized weights."""
