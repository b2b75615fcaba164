"""What the reference codecs share: a state is a dict of flat arrays, checked whenever it is read."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensorproof.reference.codecs.codec import Codec
from tensorproof.reference.dtypes.blocks.terms import Array
from tensorproof.reference.text import brief

State = dict[str, Array]
Values = NDArray[np.float32]

LARGEST = float(np.finfo(np.float32).max)
SMALLEST_NORMAL = 2.0**-126
MAX_LENGTH = 2**40


def reference_codec(
    encode: Callable[[Values], State],
    decode: Callable[[State], Values],
    fields: Mapping[str, str],
    check: Callable[[State], None] = lambda _: None,
    **claims: Any,
) -> Codec:
    """`fields` gives the dtype of each array, and `check` raises if they do not fit together."""

    def checked(state: Any) -> State:
        need(isinstance(state, Mapping) and state.keys() == fields.keys(), f"it needs {', '.join(fields)}")
        arrays = {name: np.asarray(state[name]).reshape(-1) for name in fields}
        for name, array in arrays.items():
            need(array.dtype.name == fields[name], f"{name} must be {fields[name]}, not {array.dtype}")
        check(arrays)
        return arrays

    def copied(state: Any) -> State:
        return {name: array.copy() for name, array in checked(state).items()}

    # Overflow and NaN are part of these formats.
    quietly = np.errstate(all="ignore")
    return Codec(
        quietly(lambda values: encode(_vector(values))),
        quietly(lambda state: decode(checked(state))),
        nbytes=lambda state: sum(array.nbytes for array in checked(state).values()),
        save=copied,
        load=copied,
        lengths="any",
        **claims,
    )


def need(condition: object, reason: str) -> None:
    if not condition:
        raise ValueError(f"damaged state: {reason}")


def need_size(state: State, name: str, size: int) -> None:
    need(state[name].size == size, f"{name} holds {state[name].size:,} items, not {size:,}")


def length_field(values: Values) -> Array:
    return np.array([values.size], np.uint64)


def stored_length(state: State) -> int:
    need_size(state, "length", 1)
    need(state["length"][0] <= MAX_LENGTH, f"the length is over {MAX_LENGTH:,}")
    return int(state["length"][0])


def pack_nibbles(codes: Array, first_shift: int) -> Array:
    """Two codes a byte. The even element is shifted left by 0 or 4 bits, and an odd count is padded."""
    pairs = np.append(codes, np.zeros(codes.size % 2, np.uint8)).reshape(-1, 2)
    packed: Array = pairs[:, 0] << first_shift | pairs[:, 1] << 4 - first_shift
    return packed


def unpack_nibbles(state: State, first_shift: int) -> Array:
    packed = state["codes"]
    pairs = np.stack([packed >> first_shift & 15, packed >> 4 - first_shift & 15], axis=1)
    return pairs.reshape(-1)[: stored_length(state)]


def in_blocks(values: Array, block: int) -> Array:
    """One row a block. A short last block is filled with zeros."""
    if spare := -values.size % block:
        values = np.append(values, np.zeros(spare, values.dtype))
    return values.reshape(-1, block)


def _vector(values: Any) -> Values:
    array = np.asarray(values)
    if array.ndim != 1 or not np.can_cast(array.dtype, np.float64, "same_kind"):
        raise ValueError(f"a codec takes a one-dimensional array of real numbers, not {brief(values)}")
    return np.ascontiguousarray(array, np.float32)
