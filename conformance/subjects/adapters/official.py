"""Reading and writing through the official libraries' interfaces, which other libraries copy."""

from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from tensorproof import Checkpoint, Tensor

# GGUFReader lists the header's own fields among the metadata.
HEADER_FIELDS = ("GGUF.version", "GGUF.tensor_count", "GGUF.kv_count")


def read_safe_open(safe_open: Any, path: Path, framework: str) -> Checkpoint | dict[str, Any]:
    with safe_open(str(path), framework=framework) as file:
        tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        return Checkpoint(tensors, file.metadata()) if hasattr(file, "metadata") else tensors


def slice_safe_open(safe_open: Any, framework: str, path: Path, name: str, index: Any) -> Any:
    with safe_open(str(path), framework=framework) as file:
        return file.get_slice(name)[index]


def write_gguf_writer(gguf: Any, path: Path, tensors: dict[str, Any], metadata: dict[str, Any]) -> None:
    writer = gguf.GGUFWriter(path, metadata.pop("general.architecture"))
    if "general.alignment" in metadata:
        writer.add_custom_alignment(int(metadata.pop("general.alignment")))
    for key, value in metadata.items():
        plain = value.tolist() if hasattr(value, "dtype") else value
        kind = gguf.GGUFValueType[value.dtype.name.upper()] if hasattr(value, "dtype") else None
        if isinstance(plain, list):
            writer.add_key_value(key, plain, gguf.GGUFValueType.ARRAY, sub_type=kind)
        else:
            writer.add_key_value(key, plain, gguf.GGUFValueType.STRING if kind is None else kind)
    for name, tensor in tensors.items():
        if isinstance(tensor, Tensor):
            rows = np.frombuffer(tensor.data, np.uint8).reshape(*tensor.shape[:-1], -1)
            writer.add_tensor(name, rows, raw_dtype=gguf.GGMLQuantizationType[tensor.dtype])
        else:
            writer.add_tensor(name, tensor)
    with closing(writer):
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()


def read_gguf_reader(reader: Any) -> Checkpoint:
    tensors = {tensor.name: _gguf_tensor(tensor) for tensor in reader.tensors}
    fields = {key: field for key, field in reader.fields.items() if key not in HEADER_FIELDS}
    return Checkpoint(tensors, {key: field.contents() for key, field in fields.items()})


def _gguf_tensor(tensor: Any) -> Any:
    """Types that NumPy lacks come as uint8, with the extents in stored order."""
    if tensor.data.dtype != "uint8":
        return tensor.data
    return Tensor(tensor.tensor_type.name, tensor.shape[::-1], tensor.data)
