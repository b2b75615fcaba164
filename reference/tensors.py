"""What a loader returns, and a writer takes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any


# Neither record validates: a check inside a hook would turn a wrong answer into a refusal.
@dataclass
class Tensor:
    """Stored bytes (any bytes-like object) with the format's dtype name and the row-major shape."""

    dtype: str
    shape: Sequence[int]
    data: Any
    byteorder: str = "little"


@dataclass(frozen=True)
class Streamed:
    """A tensor for a writer, whose little-endian bytes are made a piece at a time as they are written."""

    dtype: str
    shape: Sequence[int]
    chunks: Iterable[Any]


@dataclass
class Checkpoint:
    """Tensors by name, and the file's metadata as plain int, float, bool, str and list."""

    tensors: Mapping[str, Any]
    metadata: Mapping[str, Any] | None
