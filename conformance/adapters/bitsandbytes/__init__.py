"""bitsandbytes: its packed weights and its optimizer state."""

from tensorproof.conformance.adapters.bitsandbytes import codecs, packed

dequantize_packed = packed.dequantize_packed
CODECS = codecs.CODECS
DECLARES = {"dequantize_packed": packed.DECLARES, "CODECS": codecs.DECLARES}
