"""int8 and packed int4 under one scale for the whole tensor, in the formats of torsh-optim 0.1.3."""

import numpy as np

from tensorproof.reference.codecs.codec import Codec
from tensorproof.reference.codecs.states import (
    LARGEST,
    SMALLEST_NORMAL,
    State,
    Values,
    length_field,
    need_size,
    pack_nibbles,
    reference_codec,
    stored_length,
    unpack_nibbles,
)
from tensorproof.reference.dtypes.blocks.terms import Array

_NIBBLE_OFFSET = 8


def int8() -> Codec:
    def encode(values: Values) -> State:
        steps, scale = _steps(values, 127)
        return {"codes": steps, "scale": scale}

    return reference_codec(
        encode,
        lambda state: state["codes"] * state["scale"],
        {"codes": "int8", "scale": "float32"},
        lambda state: need_size(state, "scale", 1),
        bound=1 / 254,
        finite_range=LARGEST,
    )


def int4() -> Codec:
    """Element 2k is the low nibble of byte k, stored with an offset of 8."""

    def encode(values: Values) -> State:
        steps, scale = _steps(values, 7)
        codes = pack_nibbles((steps + _NIBBLE_OFFSET).astype(np.uint8), first_shift=0)
        return {"codes": codes, "scale": scale, "length": length_field(values)}

    def decode(state: State) -> Array:
        steps = unpack_nibbles(state, first_shift=0).astype(np.int8) - _NIBBLE_OFFSET
        values: Array = steps * state["scale"]
        return values

    def check(state: State) -> None:
        need_size(state, "scale", 1)
        need_size(state, "codes", -(-stored_length(state) // 2))

    fields = {"codes": "uint8", "scale": "float32", "length": "uint64"}
    return reference_codec(encode, decode, fields, check, bound=1 / 14, finite_range=LARGEST)


def _steps(values: Values, most: int) -> tuple[Array, Array]:
    """Each value as a count of scales, with ties away from zero, and the scale."""
    largest = np.abs(values).max(initial=0)
    if not np.isfinite(largest):
        raise ValueError("NaN and infinity cannot be stored: one scale serves the whole tensor")
    scale = _scale(largest, most)
    # In float64, adding a half is exact.
    ratios = (values / (scale or np.float32(1))).astype(np.float64)
    steps = np.trunc(ratios + np.copysign(0.5, ratios)).clip(-most, most)
    return steps.astype(np.int8), np.array([scale], np.float32)


def _scale(largest: np.float32, most: int) -> np.float32:
    scale = largest / np.float32(most)
    if np.isinf(scale * np.float32(most)):
        return np.float32(np.nextafter(scale, np.float32(0)))
    # A subnormal scale has few digits. Rounded down, it could leave the largest value far out of reach.
    if scale < SMALLEST_NORMAL and float(scale) * most < largest:
        return np.float32(np.nextafter(scale, np.float32(1)))
    return scale
