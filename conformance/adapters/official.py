"""Reading through the official libraries' interfaces, which other libraries copy."""

from pathlib import Path
from typing import Any

from tensorproof import Checkpoint, Tensor

# GGUFReader lists the header's own fields among the metadata.
_HEADER_FIELDS = ("GGUF.version", "GGUF.tensor_count", "GGUF.kv_count")


def read_safe_open(safe_open: Any, path: Path, framework: str) -> Checkpoint | dict[str, Any]:
    with safe_open(str(path), framework=framework) as file:
        tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        return Checkpoint(tensors, file.metadata()) if hasattr(file, "metadata") else tensors


def read_gguf_reader(reader: Any) -> Checkpoint:
    tensors = {tensor.name: _gguf_tensor(tensor) for tensor in reader.tensors}
    fields = {key: field for key, field in reader.fields.items() if key not in _HEADER_FIELDS}
    return Checkpoint(tensors, {key: field.contents() for key, field in fields.items()})


def _gguf_tensor(tensor: Any) -> Any:
    """Types that NumPy lacks come as uint8, with the extents in stored order."""
    if tensor.data.dtype != "uint8":
        return tensor.data
    return Tensor(tensor.tensor_type.name, tensor.shape[::-1], tensor.data)
