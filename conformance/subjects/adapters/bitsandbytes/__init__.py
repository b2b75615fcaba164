"""bitsandbytes: its packed weights, its products with them, and its optimizer state."""

from tensorproof.conformance.subjects.adapters.bitsandbytes import codecs, exports, packed, products

dequantize_packed = packed.dequantize_packed
quantize_packed = exports.quantize_packed
linear_packed = products.linear_packed
CODECS = codecs.CODECS
DECLARES = {
    "dequantize_packed": packed.DECLARES,
    "quantize_packed": exports.DECLARES,
    "linear_packed": products.DECLARES,
    "CODECS": codecs.DECLARES,
}
