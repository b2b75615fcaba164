"""What is right. This package is also an adapter: `pytest --impl=reference`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tensorproof.reference.chunking import CantChunk
    from tensorproof.reference.codecs import CODECS
    from tensorproof.reference.dtypes.decode import dequantize, dequantize_into
    from tensorproof.reference.dtypes.encode import quantize
    from tensorproof.reference.gguf.reader import load_gguf
    from tensorproof.reference.gguf.splits import load_gguf_split
    from tensorproof.reference.gguf.writer import save_gguf
    from tensorproof.reference.packed import InvalidLayer, dequantize_packed
    from tensorproof.reference.products.linear import linear, linear_packed
    from tensorproof.reference.safetensors.reader import load_safetensors
    from tensorproof.reference.safetensors.shards import load_safetensors_dir
    from tensorproof.reference.safetensors.slices import slice_safetensors
    from tensorproof.reference.safetensors.writer import save_safetensors

__all__ = [
    "CODECS",
    "CantChunk",
    "InvalidLayer",
    "dequantize",
    "dequantize_into",
    "dequantize_packed",
    "linear",
    "linear_packed",
    "load_gguf",
    "load_gguf_split",
    "load_safetensors",
    "load_safetensors_dir",
    "quantize",
    "save_gguf",
    "save_safetensors",
    "slice_safetensors",
]

# Whoever imports one module of this package should not pay for all of them.
_HOMES = {
    "CODECS": "codecs",
    "CantChunk": "chunking",
    "InvalidLayer": "packed",
    "dequantize": "dtypes.decode",
    "dequantize_into": "dtypes.decode",
    "dequantize_packed": "packed",
    "linear": "products.linear",
    "linear_packed": "products.linear",
    "load_gguf": "gguf.reader",
    "load_gguf_split": "gguf.splits",
    "load_safetensors": "safetensors.reader",
    "load_safetensors_dir": "safetensors.shards",
    "quantize": "dtypes.encode",
    "save_gguf": "gguf.writer",
    "save_safetensors": "safetensors.writer",
    "slice_safetensors": "safetensors.slices",
}
_PUBLIC_MODULES = ("chunking", "codecs", "packed")


def __getattr__(name: str) -> Any:
    if name == "DECLARES":
        return globals().setdefault(name, _declarations())
    if name in _HOMES:
        return globals().setdefault(name, getattr(import_module(f"{__name__}.{_HOMES[name]}"), name))
    if name in _PUBLIC_MODULES:
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES, "DECLARES"})


def _declarations() -> object:
    from tensorproof.reference.declares import PRECISIONS, Declares
    from tensorproof.reference.dtypes.blocks.encoders import ENCODERS
    from tensorproof.reference.dtypes.table import SMALL_FLOATS

    return {
        "dequantize_into": Declares(outputs=PRECISIONS),
        "quantize": Declares(dtypes=[*(dtype.name for dtype in SMALL_FLOATS), *ENCODERS], overflow="inf"),
    }
