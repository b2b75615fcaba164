"""Model files for other projects' tests: builders, Hypothesis strategies and whole models.

The pytest fixture `tensorproof_files`, which gives a `Files`, needs no import.
"""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from hypothesis.strategies import SearchStrategy

from tensorproof.generators import contents
from tensorproof.generators.builders.gguf import GgufFile, Typed
from tensorproof.generators.builders.image import Image
from tensorproof.generators.builders.safetensors import SafetensorsFile
from tensorproof.generators.export.case_file import CaseFile
from tensorproof.generators.export.corpus import write_corpus
from tensorproof.generators.export.factory import Files
from tensorproof.generators.export.model import write_model
from tensorproof.generators.loaders.gguf import strategies as _gguf
from tensorproof.generators.loaders.safetensors import strategies as _safetensors
from tensorproof.generators.loaders.strategies import Damaged
from tensorproof.reference.dtypes.decode import dequantize
from tensorproof.reference.dtypes.encode import quantize
from tensorproof.reference.dtypes.table import GGML_DTYPES, SAFETENSORS_DTYPES, find_dtype
from tensorproof.reference.storage.streams import as_streamed
from tensorproof.reference.tensors import Streamed, Tensor

__all__ = [
    "CaseFile",
    "Damaged",
    "Files",
    "GgufFile",
    "Image",
    "SafetensorsFile",
    "Typed",
    "damaged_files",
    "tensor",
    "tensor_of",
    "valid_files",
    "write_corpus",
    "write_model",
]


def tensor(dtype: str, shape: Sequence[int], label: str = "") -> Tensor:
    """A tensor of finite, non-zero contents. The same label gives the same bytes on every platform."""
    checked = as_streamed(label, Streamed(dtype, shape, ()))
    return contents.tensor(checked.dtype, checked.shape, label)


def tensor_of(dtype: str, values: Any) -> Tensor:
    """A tensor that holds an array's or another `Tensor`'s values, as `reference.quantize` stores them."""
    if isinstance(values, Tensor):
        source = as_streamed("values", values)
        values = dequantize(source.dtype, b"".join(source.chunks)).reshape(source.shape)
    array = np.asarray(values)
    return Tensor(find_dtype(dtype).name, array.shape, quantize(dtype, array).tobytes())


def valid_files(format: str, dtypes: Collection[str] = ("F32",)) -> SearchStrategy[Image]:
    """Files that every loader with these dtypes must read as their `expected` says."""
    return (_gguf.valid if format == "gguf" else _safetensors.valid)(_checked(format, dtypes))


def damaged_files(format: str, dtypes: Collection[str] = ("F32",)) -> SearchStrategy[Damaged]:
    """Files that every loader must refuse, each with the valid `twin` that it was made from."""
    return (_gguf.damaged if format == "gguf" else _safetensors.damaged)(_checked(format, dtypes))


def _checked(format: str, dtypes: Collection[str]) -> Collection[str]:
    known = {"safetensors": SAFETENSORS_DTYPES.values(), "gguf": GGML_DTYPES.values()}
    if format not in known:
        raise ValueError(f"the format must be 'safetensors' or 'gguf', not {format!r}")
    if isinstance(dtypes, str) or not dtypes:
        raise ValueError("dtypes takes a collection of names, such as ['F16', 'F32']")
    records = dict.fromkeys(map(find_dtype, dtypes))
    if lacking := [record.name for record in records if record not in known[format]]:
        raise ValueError(f"{format} has no dtype {', '.join(lacking)}")
    return [record.name for record in records]
