"""A command as the hook `save_safetensors` or `save_gguf`.

It is given a folder like the one that a loader writes, so it needs no reader of the format that it writes.
"""

import json
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from tensorproof.conformance.arrays.snapshot import view_tensor
from tensorproof.conformance.subjects.programs.command import Command
from tensorproof.generators.export.json_values import portable
from tensorproof.reference.dtypes.table import DTYPES

Values = Mapping[str, Any]


def save(
    is_gguf: bool, command: Command, scratch: Path, path: Path, tensors: Values, metadata: Values | None
) -> None:
    with TemporaryDirectory(dir=scratch, ignore_cleanup_errors=True) as folder:
        index: dict[str, Any] = {
            "tensors": {
                name: _entry(name, value, Path(folder, f"{number}.bin"), is_gguf)
                for number, (name, value) in enumerate(tensors.items())
            }
        }
        if metadata is not None:
            index["metadata"] = {key: _typed(value) if is_gguf else value for key, value in metadata.items()}
        Path(folder, "index.json").write_bytes(json.dumps(index, ensure_ascii=False).encode())
        command.run({"file": folder, "out": path})


def _entry(name: str, value: Any, file: Path, is_gguf: bool) -> dict[str, Any]:
    tensor = view_tensor(name, value)
    file.write_bytes(tensor.data)
    entry = {"dtype": tensor.dtype, "shape": tensor.shape, "file": file.name}
    return entry | {"type": DTYPES[tensor.dtype].ggml_id} if is_gguf else entry


def _typed(value: Any) -> dict[str, Any]:
    """A GGUF value with its type. If `value` is a list, it is an array, and `type` is that of its items."""
    if isinstance(value, str) or (isinstance(value, list) and all(isinstance(item, str) for item in value)):
        return {"type": "string", "value": value}
    if isinstance(value, list):
        return {"type": "array", "value": list(map(_typed, value))}
    array = np.asarray(value)
    kind = "bool" if array.dtype.kind == "b" else f"{array.dtype.kind}{8 * array.itemsize}"
    return {"type": kind, "value": portable(array.tolist(), wrap_integers=True)}
