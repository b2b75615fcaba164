"""Codecs with one float32 scale a block. They encode as torchao does, and also take a short last block."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tensorproof.reference.codecs.casts import values_of
from tensorproof.reference.codecs.codec import Codec
from tensorproof.reference.codecs.states import (
    LARGEST,
    State,
    Values,
    in_blocks,
    length_field,
    need_size,
    pack_nibbles,
    reference_codec,
    stored_length,
    unpack_nibbles,
)
from tensorproof.reference.codecs.tables import dynamic_table, linear_table
from tensorproof.reference.dtypes.blocks.terms import Array
from tensorproof.reference.dtypes.encode import quantize

_FLOOR = 1e-12
_FP8_LARGEST = 448
_FIELDS = {"codes": "uint8", "scales": "float32"}


def dynamic8(signed: bool = True, block: int = 256) -> Codec:
    """The 8-bit state of bitsandbytes and torchao. The signed codec has the unsigned as its second moment."""
    return _tabled(
        8,
        lambda: dynamic_table(8, signed),
        block,
        signed=signed,
        bound=0.007032 if signed else 0.003516,
        second_moment=dynamic8(False, block) if signed else None,
    )


def dynamic4(block: int = 128) -> Codec:
    """torchao's signed 4-bit state. Element 2k is the high nibble of byte k."""
    return _tabled(4, lambda: dynamic_table(4, True), block, bound=0.1125, second_moment=linear4(block))


def linear4(block: int = 128) -> Codec:
    """torchao's unsigned 4-bit state, which never decodes to zero."""
    return _tabled(4, lambda: linear_table(4), block, signed=False, bound=1 / 16)


def fp8(block: int = 256) -> Codec:
    """E4M3 codes, scaled so that a block's largest magnitude is 448."""

    def encode(values: Values) -> State:
        ratios, scales = _normalised(values, block, _FP8_LARGEST)
        return {"codes": quantize("F8_E4M3", ratios), "scales": scales}

    return reference_codec(
        encode,
        lambda state: _rescaled(values_of("F8_E4M3", state["codes"]), state, block),
        _FIELDS,
        lambda state: need_size(state, "scales", -(-state["codes"].size // block)),
        block=block,
        bound=1 / 28,
        floor=_FLOOR,
        finite_range=LARGEST,
    )


def _tabled(bits: int, table: Callable[[], Values], block: int, **claims: Any) -> Codec:
    """A state carries its table, since another processor may build one that differs in the last bit."""
    packed = bits == 4

    def encode(values: Values) -> State:
        ratios, scales = _normalised(values, block, 1)
        state = {"codes": _nearest_entries(ratios, table()), "scales": scales, "table": table()}
        if packed:
            state |= {"codes": pack_nibbles(state["codes"], first_shift=4), "length": length_field(values)}
        return state

    def decode(state: State) -> Values:
        codes = unpack_nibbles(state, first_shift=4) if packed else state["codes"]
        return _rescaled(state["table"].take(codes), state, block)

    def check(state: State) -> None:
        length = stored_length(state) if packed else state["codes"].size
        need_size(state, "codes", -(-length * bits // 8))
        need_size(state, "scales", -(-length // block))
        need_size(state, "table", 2**bits)

    fields = _FIELDS | {"table": "float32"} | ({"length": "uint64"} if packed else {})
    return reference_codec(
        encode, decode, fields, check, block=block, floor=_FLOOR, finite_range=LARGEST, **claims
    )


def _normalised(values: Values, block: int, reach: int) -> tuple[Values, Values]:
    """The values divided by their blocks' scales, which bring the largest magnitude to `reach`."""
    rows = in_blocks(values, block)
    scales = np.maximum(np.abs(rows).max(axis=1), np.float32(_FLOOR)) / np.float32(reach)
    return (rows / scales[:, None]).reshape(-1)[: values.size], scales


def _rescaled(ratios: Values, state: State, block: int) -> Values:
    values: Values = in_blocks(ratios, block) * state["scales"][:, None]
    return values.reshape(-1)[: ratios.size]


def _nearest_entries(ratios: Values, table: Values) -> Array:
    """Ties go up. Comparing with a midpoint instead would differ, because the midpoint is rounded."""
    below = np.searchsorted(table[1:-1], ratios, side="right")
    low, high = table[below], table[below + 1]
    codes = below + (ratios - low >= (high - low) * np.float32(0.5))
    return np.where(np.isnan(ratios), 0, codes).astype(np.uint8)
