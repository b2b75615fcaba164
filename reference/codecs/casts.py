"""Codecs without a scale: each value is rounded to a 16-bit float."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from tensorproof.reference.codecs.codec import Codec
from tensorproof.reference.codecs.states import SMALLEST_NORMAL, State, Values, reference_codec
from tensorproof.reference.dtypes.blocks.terms import Array
from tensorproof.reference.dtypes.encode import quantize
from tensorproof.reference.dtypes.plain import value_table
from tensorproof.reference.dtypes.table import DTYPES

_BF16_LARGEST = (2 - 2.0**-7) * 2.0**127
_BF16_NAN = 0x7FC0


def values_of(dtype: str, codes: Array) -> Values:
    floats = DTYPES[dtype].floats
    assert floats
    return value_table(floats).take(codes)


def f16() -> Codec:
    return _cast("F16", _nearest("F16"), bound=2.0**-11, floor=2.0**-14, finite_range=65504.0)


def bf16() -> Codec:
    return _cast("BF16", _nearest("BF16"), bound=2.0**-8, floor=SMALLEST_NORMAL, finite_range=_BF16_LARGEST)


def bf16_stochastic(seed: int = 0) -> Codec:
    """BF16 whose mean is exact. The codec draws from one generator of its own, which no state holds."""
    generator = cache(lambda: np.random.default_rng(seed))

    def round_at_random(values: Values) -> Array:
        return stochastic_codes(values, generator().integers(2**16, size=values.size, dtype=np.uint16))

    limits = {"floor": SMALLEST_NORMAL, "finite_range": _BF16_LARGEST}
    return _cast("BF16", round_at_random, bound=2.0**-7, stochastic=True, **limits)


def stochastic_codes(values: Values, draws: Array) -> Array:
    """A magnitude goes up if its draw, from 0 to 65,535, is below the 16 bits that are cut off."""
    bits = values.view(np.uint32)
    codes = (bits >> 16) + (draws < (bits & 0xFFFF))
    # Cutting or carrying would turn some NaNs into infinity or zero.
    return np.where(np.isnan(values), _BF16_NAN, codes).astype(np.uint16)


def _nearest(dtype: str) -> Callable[[Values], Array]:
    return lambda values: quantize(dtype, values).view("<u2")


def _cast(dtype: str, to_codes: Callable[[Values], Array], **claims: Any) -> Codec:
    def decode(state: State) -> Values:
        return values_of(dtype, state["codes"])

    return reference_codec(
        lambda values: {"codes": to_codes(values)},
        decode,
        {"codes": "uint16"},
        block=1,
        bound_kind="value",
        **claims,
    )
