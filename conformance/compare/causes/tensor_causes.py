"""Why a tensor was loaded wrongly. A cause must predict every byte that came back."""

from collections.abc import Iterator, Sequence
from math import prod

import numpy as np

from tensorproof.conformance.arrays.snapshot import UNKNOWN_TYPE
from tensorproof.conformance.compare.causes import shared_causes as shared
from tensorproof.conformance.compare.causes.shared_causes import sole, worded
from tensorproof.conformance.compare.tolerances import same_values
from tensorproof.conformance.core.results import Cause
from tensorproof.reference.dtypes.blocks.terms import Array
from tensorproof.reference.dtypes.byteorder import swap_bytes
from tensorproof.reference.dtypes.plain import plain_values, rounded
from tensorproof.reference.dtypes.table import DTYPES
from tensorproof.reference.tensors import Tensor
from tensorproof.reference.text import counted

COLUMN_MAJOR = Cause("column-major", "the elements are in column-major order")
# A diagnosis holds a few copies of the tensor, so larger ones get none.
_MAX_BYTES = 2**26
# Fewer bytes than a float32 has, zeros aside, occur in any file by chance.
_TELLING_BYTES = 4


def dtype_cause(want: Tensor, got: Tensor) -> Cause | None:
    """For a dtype that no declaration excuses."""
    if got.dtype.startswith(UNKNOWN_TYPE):
        return Cause("unknown-type-number", "ggml has no type of this number")
    if got.dtype.isdecimal():
        return Cause("foreign-dtype-name", "only a GGUF loader may give a type by its number")
    if got.dtype not in DTYPES:
        return Cause("foreign-dtype-name", "a Tensor takes the format's own name for its dtype")
    if not _are_comparable(want, got) or len(got.data) != DTYPES[got.dtype].stored_bytes(want.shape):
        return None
    if _little_endian(got) == _little_endian(want):
        return Cause("dtype-mislabelled", "the bytes are right, but they are given as another dtype")
    return conversion_cause(want, got)


def shape_cause(want: Sequence[int], got: Sequence[int]) -> Cause | None:
    want, got = list(want), list(got)
    if got == want[::-1]:
        return Cause("extents-reversed", "the extents are in reverse order")
    if [extent for extent in want if extent != 1] == [extent for extent in got if extent != 1]:
        return Cause("unit-extents", "extents of 1 were dropped or added")
    if got == [extent % 2**32 for extent in want]:
        return Cause("extent-in-32-bits", "an extent was cut to 32 bits")
    return None


def size_cause(want: Tensor, got: Tensor) -> Cause | None:
    """For tensors of the same shape. A reader with the wrong size for a block starts at the right byte."""
    dtype = DTYPES[want.dtype]
    blocks = prod(want.shape) // dtype.elements
    if not (dtype.is_block and got.dtype == want.dtype and blocks > 1 and _are_comparable(want, got)):
        return None
    size, left = divmod(len(got.data), blocks)
    common = min(len(want.data), len(got.data))
    if left or not size or bytes(want.data[:common]) != bytes(got.data[:common]):
        return None
    return Cause(
        "wrong-block-size", f"a block is taken to have {counted(size, 'byte')}, not {dtype.bits // 8}"
    )


def conversion_cause(want: Tensor, got: Tensor) -> Cause | None:
    """For tensors with the same number of elements, whatever their dtypes."""
    if DTYPES[want.dtype].is_block or DTYPES[got.dtype].is_block or not _are_comparable(want, got):
        return None
    right, found = _values(want), _values(got)
    if "c" in (right.dtype.kind, found.dtype.kind) or same_values(right, found).all():
        return None
    # From the narrowest on, since a value that went through F16 is also what F32 would hold.
    for narrow in ("F16", "BF16", "F32"):
        if same_values(rounded(right, narrow), found).all():
            return shared.narrowed_to(narrow)
    return None


def byte_cause(want: Tensor, got: Tensor, file: bytes) -> Cause | None:
    """For tensors of the same dtype, shape and size."""
    if not _are_comparable(want, got):
        return None
    wanted, found = _little_endian(want), _little_endian(got)
    right = len(found.rstrip(b"\0"))
    if right == 0:
        return worded(shared.ALL_ZERO, "every byte is zero")
    if fitting := list(_rearrangements(want, got)):
        return sole(fitting)
    if found[:right] == wanted[:right]:
        return worded(
            shared.LOST_TAIL, f"only the first {counted(right, 'byte')} were read; the rest are zero"
        )
    here, there = file.find(wanted), file.find(found)
    is_telling = len(found) - found.count(0) >= _TELLING_BYTES
    if min(here, there) >= 0 and is_telling and here == file.rfind(wanted):
        text = f"these bytes lie at file offset {there:,}; the tensor starts at {here:,}"
        return Cause("wrong-offset", text)
    return None


def _rearrangements(want: Tensor, got: Tensor) -> Iterator[Cause]:
    """The faults that keep the tensor's own numbers, or nearly."""
    dtype = DTYPES[want.dtype]
    if _little_endian(got) == swap_bytes(dtype, _little_endian(want)):
        yield shared.BYTE_ORDER
    if dtype.is_block:
        return
    right, found = _values(want), _values(got)
    if np.array_equal(right, found, equal_nan=dtype.kind in ("float", "complex")):
        if dtype.kind != "bool":
            text = "only NaN payloads or the signs of zeros changed, as in a conversion and back"
            yield Cause("special-bits-lost", text)
        return
    if cause := conversion_cause(want, got):
        yield cause
    if 1 < len(want.shape) <= 8 and (
        _is_transposed(right, found, want) or _is_transposed(found, right, want)
    ):
        yield COLUMN_MAJOR


def _is_transposed(first: Array, second: Array, tensor: Tensor) -> bool:
    return first.reshape(tensor.shape).T.tobytes() == second.tobytes()


def _are_comparable(want: Tensor, got: Tensor) -> bool:
    return all(tensor.data is not None and 0 < len(tensor.data) <= _MAX_BYTES for tensor in (want, got))


def _little_endian(tensor: Tensor) -> bytes:
    if tensor.byteorder == "little":
        return bytes(tensor.data)
    return swap_bytes(DTYPES[tensor.dtype], tensor.data)


def _values(tensor: Tensor) -> Array:
    return plain_values(DTYPES[tensor.dtype], np.frombuffer(_little_endian(tensor), np.uint8))
