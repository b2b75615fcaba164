"""tinygrad's loaders, writer, block decoders and casts. Its CPU device needs clang; DEV chooses another."""

import os
import shutil
from pathlib import Path
from typing import Any

os.environ.setdefault("DEV", "CPU" if shutil.which("clang") else "PYTHON")
# Its pool of compilers would start anew, and import tinygrad again, every 16 kernels.
os.environ.setdefault("PARALLEL", "0")

import tinygrad
from tinygrad.llm.gguf import ggml_data_to_tensor, gguf_load
from tinygrad.nn.state import safe_dtypes, safe_load, safe_save

from tensorproof import Checkpoint, Declares, Tensor
from tensorproof.reference.dtypes.table import DTYPES

_TYPES = safe_dtypes | {
    "F8_E4M3FNUZ": tinygrad.dtypes.fp8e4m3fnuz,
    "F8_E5M2FNUZ": tinygrad.dtypes.fp8e5m2fnuz,
}
_NAMES = {dtype: name for name, dtype in _TYPES.items()}
_SMALL_FLOATS = {DTYPES[name].array: dtype for name, dtype in _TYPES.items() if name.startswith(("BF", "F8"))}
DECLARES = {"quantize": Declares(overflow={name: "saturate" if "F8" in name else "inf" for name in _TYPES})}


def load_safetensors(path: Path) -> dict[str, Tensor]:
    return {name: _stored(tensor) for name, tensor in safe_load(path).items()}


def load_gguf(path: Path) -> Checkpoint:
    metadata, tensors = gguf_load(path)
    return Checkpoint({name: _stored(tensor) for name, tensor in tensors.items()}, metadata)


load_gguf_split = load_gguf


def save_safetensors(path: Path, tensors: dict[str, Any], metadata: Any) -> None:
    safe_save({name: _given(array) for name, array in tensors.items()}, str(path), metadata)


def dequantize(dtype: str, data: Any) -> Tensor:
    record, stored = DTYPES[dtype], tinygrad.Tensor(data.tobytes())
    if record.is_block:
        values = ggml_data_to_tensor(stored, data.size * 8 // record.bits * record.elements, record.ggml_id)
    else:
        values = stored.bitcast(_TYPES[dtype])
    return _stored((values.float() if record.bits <= 16 else values).reshape(len(data), -1))


def quantize(dtype: str, values: Any) -> Tensor:
    return _stored(tinygrad.Tensor(values).cast(_TYPES[dtype]))


def _given(array: Any) -> Any:
    """tinygrad does not know the small floats of ml_dtypes, and a bitcast to FP8 would flush subnormals."""
    if dtype := _SMALL_FLOATS.get(array.dtype.name):
        return tinygrad.Tensor(array.tobytes(), dtype=dtype).reshape(array.shape)
    return tinygrad.Tensor(array)


def _stored(tensor: Any) -> Tensor:
    # The public `data` refuses the dtypes that Python's memoryview lacks.
    data = bytes(tensor.to(None)._data()) if tensor.numel() else b""
    return Tensor(_NAMES[tensor.dtype], tensor.shape, data)
