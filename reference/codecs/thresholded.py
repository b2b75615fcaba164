"""The sparse codec: the index and the exact value of whatever exceeds a threshold."""

import numpy as np

from tensorproof.reference.codecs.codec import Codec
from tensorproof.reference.codecs.states import (
    LARGEST,
    State,
    Values,
    length_field,
    need,
    need_size,
    reference_codec,
    stored_length,
)
from tensorproof.reference.text import brief


def sparse(threshold: float = 1e-6) -> Codec:
    """Magnitudes up to the threshold become zero. NaN is kept."""
    if not 0 <= threshold <= LARGEST:
        raise ValueError(f"the threshold must be finite and not negative, not {brief(threshold)}")
    limit = np.float32(threshold)

    def encode(values: Values) -> State:
        kept = np.flatnonzero(~(np.abs(values) <= limit))
        return {"indices": kept.astype(np.uint64), "values": values[kept], "length": length_field(values)}

    fields = {"indices": "uint64", "values": "float32", "length": "uint64"}
    return reference_codec(
        encode,
        _decode,
        fields,
        _check,
        block=1,
        bound=float(limit),
        bound_kind="absolute",
        finite_range=LARGEST,
    )


def _decode(state: State) -> Values:
    values = np.zeros(stored_length(state), np.float32)
    values[state["indices"].astype(np.intp)] = state["values"]
    return values


def _check(state: State) -> None:
    indices, length = state["indices"], stored_length(state)
    need_size(state, "values", indices.size)
    need(np.all(indices[1:] > indices[:-1]), "the indices must rise")
    need(np.all(indices[-1:] < length), f"an index lies past the length of {length:,}")
