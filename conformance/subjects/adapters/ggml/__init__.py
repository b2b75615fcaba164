"""ggml: its reader, decoders and quantizers, and the matrix products of one of its backends."""

from functools import partial

from tensorproof.conformance.subjects.adapters.ggml import backends, products, storage

load_gguf = storage.load_gguf
dequantize_into = storage.dequantize_into
quantize = storage.quantize
DECLARES = dict(storage.DECLARES)
__version__ = storage.lib.ggml_version().decode() if hasattr(storage.lib, "ggml_version") else None

if _backend := backends.open_backend(storage.lib):
    linear = partial(products.Layer, _backend)
    DECLARES["linear"] = products.declarations(_backend)
    # A report must tell whose products it judged.
    if __version__ and _backend.name != backends.DEFAULT:
        __version__ += f"+{_backend.name}"
