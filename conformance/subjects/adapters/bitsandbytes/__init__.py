"""bitsandbytes: its packed weights and its optimizer state."""

from tensorproof.conformance.subjects.adapters.bitsandbytes import codecs, packed

dequantize_packed = packed.dequantize_packed
CODECS = codecs.CODECS
DECLARES = {"dequantize_packed": packed.DECLARES, "CODECS": codecs.DECLARES}
