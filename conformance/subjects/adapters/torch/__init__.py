"""torch: its conversions between dtypes, and its quantized matrix products."""

from tensorproof.conformance.subjects.adapters.torch import floats, products

dequantize = floats.dequantize
quantize = floats.quantize
linear_packed = products.linear_packed
DECLARES = {"dequantize": floats.DECLARES, "quantize": floats.DECLARES, "linear_packed": products.DECLARES}
