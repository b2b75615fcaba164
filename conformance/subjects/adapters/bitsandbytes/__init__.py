"""bitsandbytes: its packed weights, its products with them, its optimizers and their state."""

from tensorproof.conformance.subjects.adapters.bitsandbytes import (
    codecs,
    exports,
    optimizers,
    packed,
    products,
)

dequantize_packed = packed.dequantize_packed
quantize_packed = exports.quantize_packed
linear_packed = products.linear_packed
CODECS = codecs.CODECS
OPTIMIZERS = optimizers.OPTIMIZERS
DECLARES = {
    "dequantize_packed": packed.DECLARES,
    "quantize_packed": exports.DECLARES,
    "linear_packed": products.DECLARES,
    "CODECS": codecs.DECLARES,
}
