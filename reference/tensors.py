"""What a loader returns, and a writer takes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any


# Neither record validates: a check inside a hook would turn a wrong answer into a refusal.
@dataclass
class Tensor:
    """Stored bytes (any bytes-like object) with the format's dtype name and the row-major shape.

    A GGUF loader may give the type's number in place of its name. Any loader may say where the bytes lie.
    """

    dtype: str
    shape: Sequence[int]
    data: Any
    byteorder: str = "little"
    _: KW_ONLY
    # From the first byte of the file that holds the tensor.
    offset: int | None = None
    # From the start of that file's data, as the headers of both formats count.
    relative_offset: int | None = None


@dataclass(frozen=True)
class Streamed:
    """A tensor for a writer, whose little-endian bytes are made a piece at a time as they are written."""

    dtype: str
    shape: Sequence[int]
    chunks: Iterable[Any]


@dataclass
class Checkpoint:
    """Tensors by name, and the file's metadata as plain int, float, bool, str and list.

    A loader may give either as a list of (name, value) pairs, in which a name can repeat.
    """

    tensors: Mapping[str, Any]
    metadata: Mapping[str, Any] | None
