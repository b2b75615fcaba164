"""Likely causes of a tensor that was loaded wrongly. Each function gives "" if no pattern fits."""

from collections.abc import Sequence

import numpy as np

from tensorproof.reference.byteorder import swap_bytes
from tensorproof.reference.dtypes import DTYPES
from tensorproof.reference.plain import plain_values
from tensorproof.reference.tensors import Tensor
from tensorproof.reference.text import counted

_MAX_BYTES = 2**26


def dtype_cause(want: Tensor, got: Tensor) -> str:
    stored, returned = DTYPES[want.dtype], DTYPES.get(got.dtype)
    if returned is None:
        return "a Tensor takes the format's own name for its dtype"
    if returned.kind == "uint" and stored.kind in ("float", "block") and got.data == want.data:
        return f"the bytes are right; if that is meant, declare raw_bytes=[{want.dtype!r}]"
    if returned.bits > stored.bits and not stored.is_block and not returned.is_block:
        return f"if the wider type is meant, declare widens=[{want.dtype!r}]"
    return ""


def shape_cause(want: Sequence[int], got: Sequence[int]) -> str:
    want, got = list(want), list(got)
    if got == want[::-1]:
        return "the extents are in reverse order"
    if got == [1] * (len(got) - len(want)) + want:
        return "the rank is padded with ones; if that is meant, declare pads_rank=True"
    if [extent for extent in want if extent != 1] == [extent for extent in got if extent != 1]:
        return "extents of 1 were dropped or added"
    return "an extent was cut to 32 bits" if got == [extent % 2**32 for extent in want] else ""


def byte_cause(want: Tensor, got: Tensor, file: bytes) -> str:
    """For tensors of the same dtype, shape and size."""
    if len(want.data) > _MAX_BYTES:
        return ""
    dtype = DTYPES[want.dtype]
    wanted, found = _little_endian(want), _little_endian(got)
    right = len(found.rstrip(b"\0"))
    if right == 0:
        return "every byte is zero"
    if found[:right] == wanted[:right]:
        return f"only the first {counted(right, 'byte')} were read; the rest are zero"
    if found == swap_bytes(dtype, wanted):
        return "the bytes of each number are in the opposite order"
    if not dtype.is_block and (cause := _element_cause(want, wanted, found)):
        return cause
    here, there = file.find(wanted), file.find(found)
    if min(here, there) >= 0 and len(found) >= 4:
        return f"these bytes lie at file offset {there:,}; the tensor starts at {here:,}"
    return ""


def _little_endian(tensor: Tensor) -> bytes:
    return (
        bytes(tensor.data) if tensor.byteorder == "little" else swap_bytes(DTYPES[tensor.dtype], tensor.data)
    )


def _element_cause(want: Tensor, wanted: bytes, found: bytes) -> str:
    dtype = DTYPES[want.dtype]
    right, wrong = (plain_values(dtype, np.frombuffer(data, np.uint8)) for data in (wanted, found))
    if right.tobytes() != wrong.tobytes() and np.array_equal(right, wrong, equal_nan=dtype.kind == "float"):
        return "only NaN payloads or the signs of zeros changed, as in a conversion and back"
    if 1 < len(want.shape) <= 8 and right.size:
        matrix = right.reshape(want.shape)
        if np.array_equal(matrix.T.ravel(), wrong) or np.array_equal(
            right, wrong.reshape(want.shape).T.ravel()
        ):
            return "the elements are in column-major order"
    return ""
