"""Likely causes of wrong values in a dtype that has no blocks."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tensorproof.conformance.decoding.policy import equal
from tensorproof.conformance.decoding.tails import lost_tail
from tensorproof.reference.blocks.terms import Array
from tensorproof.reference.byteorder import swap_bytes
from tensorproof.reference.decode import dequantize
from tensorproof.reference.dtypes import DTYPES
from tensorproof.reference.plain import rounded, value_table
from tensorproof.reference.records import DType


def plain_cause(dtype: DType, data: Array, want: Array, got: Array, wrong: Array) -> str:
    with np.errstate(all="ignore"):
        if equal(want, got)[wrong].all() and not want[wrong].any():
            return "the sign of zero is lost, and in a plain float it is part of the value"
        for values, cause in _other_readings(dtype, data, want):
            if (
                equal(values.reshape(got.shape), got).all()
                and not equal(values.reshape(got.shape), want).all()
            ):
                return cause
        by_class = _class_cause(dtype, want[wrong], got[wrong]) if dtype.floats else ""
        return by_class or lost_tail(got, wrong, blank_only=True) or lost_tail(got, wrong, blank_only=False)


def _other_readings(dtype: DType, data: Array, want: Array) -> Iterator[tuple[Array, str]]:
    for sibling in DTYPES.values():
        if sibling.bits == dtype.bits and not sibling.is_block and sibling.kind != "bool":
            cause = f"the bytes were read as {sibling.name}"
            if sibling.name == f"{dtype.name}FNUZ":
                cause += ": fn read as fnuz, whose bias is one more"
            elif dtype.name == f"{sibling.name}FNUZ":
                cause += ": fnuz read as fn, whose bias is one less"
            yield dequantize(sibling.name, data), cause
    if dtype.floats and dtype.floats.specials == "fn" and dtype.floats.signed:
        yield (
            value_table(replace(dtype.floats, specials="ieee"))[data],
            "the top binade was read as infinity and NaN",
        )
    if dtype.bits == 4:
        yield (
            dequantize(dtype.name, data >> 4 | data << 4),
            "nibble order: the low nibble is the earlier element",
        )
    if dtype.bits > 8:
        yield dequantize(dtype.name, swap_bytes(dtype, data.tobytes())), "the bytes were read as big-endian"
    if dtype.kind != "complex":
        for narrow in ("F32", "F16", "BF16"):
            yield rounded(want, narrow), f"the values went through {narrow}, which cannot hold them"


def _class_cause(dtype: DType, want: Array, got: Array) -> str:
    """A cause from the class of the values that came out wrong."""
    assert dtype.floats
    smallest_normal = 2.0 ** (1 - dtype.floats.bias)
    # A decoder that borrows a wider format's bias also loses the lowest normal binade.
    if (
        not got.any()
        and (np.abs(want) < 2 * smallest_normal).all()
        and (np.abs(want) < smallest_normal).any()
    ):
        return "subnormals are flushed to zero"
    if (np.abs(want) < smallest_normal).all():
        return "only zeros and subnormals are wrong: an exponent field of 0 has no leading 1"
    if not np.isfinite(want).any():
        return "only the codes for infinity and NaN are wrong"
    return ""
