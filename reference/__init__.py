"""What is right. This package is also an adapter: `pytest --impl=reference`."""

from tensorproof.reference.chunking import CantChunk
from tensorproof.reference.codecs import CODECS
from tensorproof.reference.declares import PRECISIONS, Declares
from tensorproof.reference.dtypes.blocks.encoders import ENCODERS
from tensorproof.reference.dtypes.decode import dequantize, dequantize_into
from tensorproof.reference.dtypes.encode import quantize
from tensorproof.reference.dtypes.table import SMALL_FLOATS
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

DECLARES = {
    "dequantize_into": Declares(outputs=PRECISIONS),
    "quantize": Declares(dtypes=[*(dtype.name for dtype in SMALL_FLOATS), *ENCODERS], overflow="inf"),
}
