"""torch: its conversions between dtypes, its quantized matrix products and its optimizers."""

from tensorproof.conformance.subjects.adapters.torch import floats, optimizers, products

dequantize = floats.dequantize
quantize = floats.quantize
linear_packed = products.linear_packed
OPTIMIZERS = optimizers.OPTIMIZERS
DECLARES = {"dequantize": floats.DECLARES, "quantize": floats.DECLARES, "linear_packed": products.DECLARES}
