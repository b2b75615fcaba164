"""Comparing one loaded tensor with what the file holds."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import dropwhile
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensorproof.conformance.arrays.reading import ArrayTensor
from tensorproof.conformance.compare.causes.tensor_causes import (
    byte_cause,
    conversion_cause,
    dtype_cause,
    shape_cause,
    size_cause,
)
from tensorproof.conformance.compare.symptoms import joined, value_symptom
from tensorproof.conformance.compare.tolerances import same_values
from tensorproof.conformance.compare.values import BlockComparison
from tensorproof.conformance.core.results import PASSED, Cause, Finding, Outcome
from tensorproof.reference.declares import Declares
from tensorproof.reference.dtypes.plain import plain_values, unpack_codes
from tensorproof.reference.dtypes.records import DType
from tensorproof.reference.dtypes.table import DTYPES
from tensorproof.reference.storage.streams import CHUNK_ELEMENTS, chunks
from tensorproof.reference.tensors import Tensor
from tensorproof.reference.text import brief


def compare_tensor(name: str, want: Tensor, got: Tensor, declares: Declares, file: bytes = b"") -> Finding:
    """`file`, if given, is searched for the bytes that came back."""
    finding = _compare(want, got, declares, file)
    if finding.outcome is Outcome.PASS:
        return finding
    if finding.symptom in ("dtype", "shape"):
        finding = finding.because(_undeclared_habit(want, got, declares))
    return replace(finding, headline=f"tensor {brief(name)}: {finding.headline}")


def _undeclared_habit(want: Tensor, got: Tensor, declares: Declares) -> Cause | None:
    """The declaration under which this very tensor is right."""
    habits: list[tuple[str, Any, str, str]] = []
    # Under `pads_rank` a result may also lack leading ones, which is no padding.
    if len(got.shape) > len(want.shape):
        habits.append(("pads_rank", True, "rank-padded", "the rank is padded with ones; if that is meant"))
    # Without bytes, nothing shows that another dtype holds the same values.
    if got.data is not None:
        raw_bytes = [*declares.raw_bytes, want.dtype]
        habits.append(("raw_bytes", raw_bytes, "raw-bytes", "the bytes are right; if that is meant"))
        if got.dtype in DTYPES and DTYPES[got.dtype].bits > DTYPES[want.dtype].bits:
            habits.append(("widens", [*declares.widens, want.dtype], "widened", "if the wider type is meant"))
    for field, value, slug, text in habits:
        if _compare(want, got, replace(declares, **{field: value}), b"").outcome is Outcome.PASS:
            declaration = f"{field}={value!r}"
            return Cause(slug, f"{text}, declare {declaration}", (declaration.replace("'", '"'),))
    return None


def _compare(want: Tensor, got: Tensor, declares: Declares, file: bytes) -> Finding:
    stored, returned = DTYPES[want.dtype], DTYPES.get(got.dtype)
    converted = returned is not None and returned is not stored and not returned.is_block
    if converted and returned and returned.kind in ("uint", "int") and stored.name in declares.raw_bytes:
        shape = want.shape if _keeps_rows(want, got, declares) else got.shape
        return _compare(want, replace(got, dtype=want.dtype, shape=shape), declares, file)
    decoded = is_decoded(want, got)
    if not (
        returned is stored
        or decoded
        or (converted and not stored.is_block and stored.name in declares.widens)
    ):
        headline = f"the dtype is {brief(got.dtype)}, not {want.dtype}"
        return _wrong(headline, "dtype").because(dtype_cause(want, got))
    if _shape(got.shape, declares) != _shape(want.shape, declares):
        headline = f"the shape is {brief(list(got.shape))}, not {brief(list(want.shape))}"
        return _wrong(headline, "shape").because(shape_cause(want.shape, got.shape))
    if declares.header_only and (isinstance(got, ArrayTensor) or got.data is None or not any(got.data)):
        return PASSED
    if got.data is None:
        return Finding(
            Outcome.ADAPTER_ERROR, "there is no data; a reader of headers declares header_only=True"
        )
    size = DTYPES[got.dtype].stored_bytes(want.shape)
    if len(got.data) != size:
        headline = f"there are {len(got.data):,} bytes of {got.dtype}, not {size:,}"
        return _wrong(headline, "size").because(size_cause(want, got))
    if decoded:
        return _compare_decoded(want, got, declares)
    finding = _compare_values(want, got) if converted else _compare_bytes(want, got, file)
    if stored.bits == 6 and finding.outcome.fails() and (converted or isinstance(got, ArrayTensor)):
        return replace(finding, outcome=Outcome.ADVISORY).adding(note="the format leaves F6's bit order open")
    return finding


def is_decoded(want: Tensor, got: Tensor) -> bool:
    return DTYPES[want.dtype].is_block and got.dtype in DTYPES and DTYPES[got.dtype].kind == "float"


def _compare_decoded(want: Tensor, got: Tensor, declares: Declares) -> Finding:
    comparison = BlockComparison(DTYPES[want.dtype], got.dtype, declares)
    for stored, returned in zip(chunks(want), chunks(got), strict=True):
        values = plain_values(DTYPES[got.dtype], returned)
        comparison.add(stored, values if len(values) % want.shape[-1] else values.reshape(-1, want.shape[-1]))
    return comparison.finding()


def values_in(tensor: Tensor) -> NDArray[Any]:
    """The flat values of a tensor of a plain dtype."""
    parts = [plain_values(DTYPES[tensor.dtype], chunk) for chunk in chunks(tensor)]
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def _wrong(headline: str, symptom: str, first: str = "") -> Finding:
    return Finding(Outcome.WRONG_VALUE, headline, symptom=symptom).adding(first=first)


def _shape(shape: Sequence[int], declares: Declares) -> tuple[int, ...]:
    return tuple(dropwhile(lambda extent: extent == 1, shape) if declares.pads_rank else shape)


def _keeps_rows(want: Tensor, got: Tensor, declares: Declares) -> bool:
    """Raw bytes may be flat, or have the tensor's shape but for the length of a row."""
    rows = _shape(got.shape[:-1], declares)
    return not rows or rows in (_shape(want.shape[:-1], declares), _shape(want.shape, declares))


def _compare_bytes(want: Tensor, got: Tensor, file: bytes) -> Finding:
    dtype = DTYPES[want.dtype]
    count, first, symptom = 0, "", "bytes" if dtype.is_block else ""
    for index, (stored, returned) in enumerate(zip(chunks(want), chunks(got), strict=True)):
        if np.array_equal(stored, returned):
            continue
        wanted, found = stored, returned
        if not dtype.is_block:
            wanted, found = unpack_codes(dtype, stored), unpack_codes(dtype, returned)
        differs = wanted != found
        if not dtype.is_block:
            values = (plain_values(dtype, data)[differs] for data in (stored, returned))
            symptom = joined(symptom, value_symptom(*values))
        count += int(np.count_nonzero(differs))
        place = int(differs.argmax())
        first = first or _first_code(dtype, want.shape, index, place, int(wanted[place]), int(found[place]))
    if not count:
        return PASSED
    total, unit = (len(want.data), "bytes") if dtype.is_block else (prod(want.shape), "elements")
    return _wrong(f"{count:,} of {total:,} {unit} differ", symptom, first).because(
        byte_cause(want, got, file)
    )


def _first_code(dtype: DType, shape: Sequence[int], chunk: int, place: int, want: int, got: int) -> str:
    if dtype.is_block:
        block, byte = divmod(chunk * dtype.stored_bytes([CHUNK_ELEMENTS]) + place, dtype.bits // 8)
        field = next(field for field in dtype.layout if byte < field.end)
        return f"block {block}, byte {byte} ({field.name}): want {want:#04x}, got {got:#04x}"
    return f"{_element(shape, chunk, place)}: want {_show(dtype, want)}, got {_show(dtype, got)}"


def _element(shape: Sequence[int], chunk: int, place: int) -> str:
    flat, index = chunk * CHUNK_ELEMENTS + place, []
    for extent in reversed(shape):
        flat, position = divmod(flat, extent)
        index.append(position)
    return f"element {brief(index[::-1])}"


def _show(dtype: DType, code: int) -> str:
    value = plain_values(dtype, np.frombuffer(code.to_bytes(24, "little"), np.uint8))[0]
    return f"{value!s} ({code:#0{2 + -(-dtype.bits // 4)}x})"


def _compare_values(want: Tensor, got: Tensor) -> Finding:
    count, first, symptom = 0, "", ""
    for index, (stored, returned) in enumerate(zip(chunks(want), chunks(got), strict=True)):
        wanted, found = plain_values(DTYPES[want.dtype], stored), plain_values(DTYPES[got.dtype], returned)
        differs = ~same_values(wanted, found)
        count += int(np.count_nonzero(differs))
        if differs.any():
            symptom = joined(symptom, value_symptom(wanted[differs], found[differs]))
        if count and not first:
            place = int(differs.argmax())
            first = f"{_element(want.shape, index, place)}: want {wanted[place]!s}, got {found[place]!s}"
    headline = f"{count:,} of {prod(want.shape):,} elements differ after widening to {got.dtype}"
    return _wrong(headline, symptom, first).because(conversion_cause(want, got)) if count else PASSED
