"""What the benchmarks work on. Each input is so many parts, so that a slow subject can be given one."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tensorproof.generators.contents import Bytes, random_words, tensor
from tensorproof.reference.dtypes.table import DTYPES
from tensorproof.reference.tensors import Tensor

PARTS = 64
COLUMNS = 4096
# A prime, so that a kernel that misplaces a power of two of rows does not land on equal ones.
TILE_ROWS = 61
TILE_ELEMENTS = TILE_ROWS * COLUMNS
# An optimizer has one such parameter for each part. They are all alike, so that it compiles only once.
PARAMETER_SHAPE = (64, COLUMNS)
# 64 parts have the 151,936 tokens of Qwen2's vocabulary.
_TOKENS = 2374
_SMALL_TENSORS = 160


@dataclass(frozen=True)
class Contents:
    """A file's tensors, and its metadata beyond what the format requires."""

    tensors: dict[str, Tensor]
    metadata: dict[str, Any] = field(default_factory=dict)


def tile(dtype: str) -> Bytes:
    """Stored rows of ordinary contents. A decoder gets them over and over."""
    data = tensor(dtype, (TILE_ROWS, COLUMNS), "bench").data
    return np.frombuffer(data, np.uint8).reshape(TILE_ROWS, -1)


def weights(dtype: str, parts: int) -> Contents:
    """A matrix for each part, no two alike. It has 2 MiB, or 2^20 elements if those are smaller."""
    rows = tile(dtype)
    count = min(2**21 // DTYPES[dtype].stored_bytes([COLUMNS]), 256)
    picks = (random_words(f"bench rows {part}", count) % np.uint64(TILE_ROWS) for part in range(parts))
    return Contents(
        {
            f"blk.{part}.ffn_up.weight": Tensor(dtype, (count, COLUMNS), rows[pick].tobytes())
            for part, pick in enumerate(picks)
        }
    )


def many_tensors(dtype: str, parts: int) -> Contents:
    """Tiny tensors, named as the experts of a large model are."""
    names = [
        f"model.layers.{it // 256}.mlp.experts.{it % 256}.weight" for it in range(parts * _SMALL_TENSORS)
    ]
    rows = np.frombuffer(tensor(dtype, (len(names), 8), "bench").data, np.uint8).reshape(len(names), -1)
    return Contents({name: Tensor(dtype, (8,), row.tobytes()) for name, row in zip(names, rows, strict=True)})


def vocabulary(dtype: str, parts: int) -> Contents:
    """Tokens of 2 to 9 characters with their types, a quarter of them not ASCII, and one tensor."""
    words = random_words("bench vocabulary", parts * _TOKENS).tolist()
    tokens = ["Ġ" * (word % 4 == 0) + f"{word:016x}"[: 2 + word % 7] for word in words]
    metadata = {"tokenizer.ggml.tokens": tokens, "tokenizer.ggml.token_type": [1 + it % 6 for it in words]}
    return Contents({"token_embd.weight": tensor(dtype, (2, 8), "bench")}, metadata)
