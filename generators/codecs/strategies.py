"""Hypothesis strategies for a codec's input."""

import numpy as np
from hypothesis import strategies as st

from tensorproof.generators.codecs.edges import ordinary, span_of
from tensorproof.reference.codecs.states import Values

_UNIT = st.floats(-1, 1, width=32, allow_subnormal=False)
_POWERS = st.integers(-33, 15)
_MOST_BLOCKS = 5


@st.composite
def vectors(draw: st.DrawFn, block: int | None) -> Values:
    """Blocks of zeros, constants or ordinary values, each at its own scale and with a few values changed."""
    span = span_of(block)
    tail = st.integers(1, min(span, 9)) | st.sampled_from([span - 1, span]) | st.integers(1, span)
    sizes = [span] * draw(st.integers(0, _MOST_BLOCKS - 1)) + [draw(tail)]
    return np.concatenate([draw(_blocks(size)) for size in sizes])


@st.composite
def _blocks(draw: st.DrawFn, size: int) -> Values:
    values = np.full(size, draw(st.just(0.0) | _UNIT), np.float32)
    if seed := draw(st.integers(0, 3)):
        values = (values + ordinary(size, str(seed))) / np.float32(2)
    places = st.sampled_from([0, size - 1]) | st.integers(0, size - 1)
    for place, value in draw(st.lists(st.tuples(places, _UNIT), max_size=4)):
        values[place] = value
    return values * np.float32(2.0 ** draw(_POWERS))
