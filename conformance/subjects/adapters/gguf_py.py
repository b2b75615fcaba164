"""gguf-py, the `gguf` package."""

from pathlib import Path
from typing import Any

import gguf

from tensorproof import Checkpoint, Declares
from tensorproof.conformance.subjects.adapters.official import read_gguf_reader, write_gguf_writer


def load_gguf(path: Path) -> Checkpoint:
    return read_gguf_reader(gguf.GGUFReader(path))


def save_gguf(path: Path, tensors: Any, metadata: Any) -> None:
    write_gguf_writer(gguf, path, tensors, metadata)


def dequantize(dtype: str, data: Any) -> Any:
    return gguf.dequantize(data, gguf.GGMLQuantizationType[dtype])


def quantize(dtype: str, values: Any) -> Any:
    return gguf.quantize(values, gguf.GGMLQuantizationType[dtype])


DECLARES = {"quantize": Declares(overflow="inf")}
