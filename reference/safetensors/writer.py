"""An atomic, streaming safetensors writer."""

import json
from collections.abc import Mapping
from typing import Any

from tensorproof.reference.dtypes.table import DTYPES, SAFETENSORS_DTYPES
from tensorproof.reference.safetensors.header import MAX_HEADER_BYTES, PREFIX
from tensorproof.reference.safetensors.reader import METADATA
from tensorproof.reference.storage.atomic import replacing
from tensorproof.reference.storage.mapped import StrPath
from tensorproof.reference.storage.streams import as_streamed, write_stream
from tensorproof.reference.tensors import Streamed
from tensorproof.reference.text import brief


def save_safetensors(
    path: StrPath, tensors: Mapping[str, Any], metadata: Mapping[str, str] | None = None
) -> None:
    """Store the logical values of arrays and `Tensor`s. On any error the old file stays as it was."""
    streams = {name: as_streamed(name, value) for name, value in tensors.items()}
    # With the widest first, each tensor is aligned for its own type.
    streams = dict(sorted(streams.items(), key=lambda item: -DTYPES[item[1].dtype].bits))
    header = _header(streams, metadata)
    with replacing(path) as file:
        file.write(len(header).to_bytes(PREFIX, "little") + header)
        for name, stream in streams.items():
            write_stream(file, name, stream)


def _header(tensors: Mapping[str, Streamed], metadata: Mapping[str, str] | None) -> bytes:
    for key, value in (metadata or {}).items():
        if not isinstance(key, str) or not isinstance(value, str):
            raise TypeError(f"safetensors metadata maps str to str, not {brief(key)} to {brief(value)}")
    # Encoding would copy such text twice before it is refused.
    _check_length(sum(map(len, (metadata or {}).values())) + 1)
    members: dict[str, Any] = {} if metadata is None else {METADATA: dict(metadata)}
    end = 0
    for name, tensor in tensors.items():
        if name == METADATA:
            raise ValueError(f"no tensor may have the reserved name {METADATA}")
        if tensor.dtype not in SAFETENSORS_DTYPES:
            raise ValueError(f"tensor {brief(name)}: safetensors has no dtype {tensor.dtype}")
        begin, end = end, end + DTYPES[tensor.dtype].stored_bytes(tensor.shape)
        members[name] = {"dtype": tensor.dtype, "shape": tensor.shape, "data_offsets": [begin, end]}
    text = json.dumps(members, ensure_ascii=False, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    _check_length(len(text))
    return text


def _check_length(length: int) -> None:
    if length > MAX_HEADER_BYTES:
        raise ValueError(f"the header would take {length:,} bytes or more; the limit is {MAX_HEADER_BYTES:,}")
