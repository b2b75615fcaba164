"""The meaning of one member of a safetensors header: a tensor entry or the metadata."""

import re
from dataclasses import dataclass
from math import prod
from typing import Any

from tensorproof.reference.dtypes.records import DType
from tensorproof.reference.dtypes.table import SAFETENSORS_DTYPES
from tensorproof.reference.safetensors.header import Pairs
from tensorproof.reference.text import brief

MAX_RANK = 256
_USUAL_RANK = 8
_FIELDS = {"dtype": "st.entry.no-dtype", "shape": "st.entry.no-shape", "data_offsets": "st.entry.no-offsets"}
_JSON_NAMES = {
    type(None): "null",
    bool: "bool",
    int: "number",
    float: "number",
    list: "list",
    tuple: "object",
}
# The `either` rules under which a strict reader refuses a file, and why.
REFUSED_DISPUTES = {
    "st.json.lone-surrogate": "half a surrogate pair is no character",
    "st.meta.dup-key": "a key appears twice",
    "st.entry.as-array": "the entry is a list, not an object",
    "st.dtype.as-object": "the dtype is an object, not a string",
    "st.shape.integral-float": "an extent is written as a float",
    "st.name.dup-identical": "the name appears twice",
    "st.name.dup-conflicting": "the name appears twice",
    "st.offsets.empty-inside": "it is empty, but lies inside another tensor",
    "st.offsets.empty-past-end": "it is empty, but lies beyond the data",
}
_SURROGATE = re.compile("[\ud800-\udfff]")


class BadMember(Exception):
    """A broken rule and its reason; the reader adds the member's name and offset."""


@dataclass(frozen=True)
class Entry:
    dtype: DType
    shape: tuple[int, ...]
    begin: int
    end: int


def check_text(text: str, touched: list[str]) -> None:
    """Here and below, `touched` collects the `either` rules that the member touches."""
    if not text.isascii() and _SURROGATE.search(text):
        touched.append("st.json.lone-surrogate")


def read_metadata(value: Any, touched: list[str]) -> dict[str, str]:
    if value is None:
        touched.append("st.meta.null")
        return {}
    if not isinstance(value, tuple):
        raise BadMember("st.meta.not-map", "not a map of strings")
    metadata = dict(value)
    if isinstance(metadata.get("data_offsets"), list):
        raise BadMember("st.meta.is-tensor", "this name is reserved, but holds a tensor")
    for key, item in value:
        if not isinstance(item, str):
            kind = _JSON_NAMES[type(item)]
            raise BadMember(f"st.meta.value-{kind}", f"the value of {brief(key)} is a {kind}, not a string")
        check_text(key, touched)
        check_text(item, touched)
    if len(metadata) < len(value):
        touched.append("st.meta.dup-key")
    return metadata


def read_entry(value: Any, touched: list[str]) -> Entry:
    fields = _read_fields(value, touched)
    dtype = _read_dtype(fields["dtype"], touched)
    shape = _read_shape(fields["shape"], touched)
    begin, end = _read_offsets(fields["data_offsets"])
    _check_size(dtype, shape, end - begin)
    disputed = {
        "st.entry.unknown-field": len(fields) > len(_FIELDS),
        "st.dtype.f4-odd-row": dtype.stored_bits(shape[-1:]) % 8 != 0,
        "st.shape.rank100": len(shape) > _USUAL_RANK,
        "st.shape.empty-wide": begin == end and max(shape) >= 2**31,
        "st.shape.empty-overflow": begin == end and prod(filter(None, shape)) >= 2**63,
    }
    touched += [rule for rule, applies in disputed.items() if applies]
    return Entry(dtype, shape, begin, end)


def _read_fields(value: Pairs | Any, touched: list[str]) -> dict[str, Any]:
    if isinstance(value, list) and len(value) == len(_FIELDS):
        touched.append("st.entry.as-array")
        return dict(zip(_FIELDS, value, strict=True))
    if not isinstance(value, tuple):
        raise BadMember("st.entry.not-object", "the entry is not an object")
    fields = dict(value)
    if len(fields) < len(value):
        raise BadMember("st.entry.dup-field", "a field appears twice")
    for field, rule in _FIELDS.items():
        if field not in fields:
            raise BadMember(rule, f"the entry has no {field}")
    return fields


def _read_dtype(name: Any, touched: list[str]) -> DType:
    if isinstance(name, tuple) and len(name) == 1 and name[0][1] is None:
        touched.append("st.dtype.as-object")
        name = name[0][0]
    if not isinstance(name, str):
        raise BadMember("st.dtype.number", "the dtype is not a string")
    if name in SAFETENSORS_DTYPES:
        return SAFETENSORS_DTYPES[name]
    if name.upper() in SAFETENSORS_DTYPES:
        rule = "st.dtype.lowercase"
    elif name.removesuffix("U").removesuffix("FN") in SAFETENSORS_DTYPES:
        rule = "st.dtype.alias"
    else:
        rule = "st.dtype.unknown"
    raise BadMember(rule, f"unknown dtype {brief(name)}")


def _read_shape(shape: Any, touched: list[str]) -> tuple[int, ...]:
    if not isinstance(shape, list):
        raise BadMember("st.shape.null" if shape is None else "st.shape.bare-number", "the shape is no list")
    if len(shape) > MAX_RANK:
        raise BadMember("st.shape.rank100", f"the rank is {len(shape):,}; the limit is {MAX_RANK}")
    if any(type(extent) is float for extent in shape) and all(map(_is_whole, shape)):
        touched.append("st.shape.integral-float")
        shape = [int(extent) for extent in shape]
    for extent in shape:
        if type(extent) is not int or not 0 <= extent < 2**64:
            reason = f"the extent {brief(extent)} is not an unsigned 64-bit integer"
            raise BadMember(_extent_rule(extent, shape), reason)
    return tuple(shape)


def _is_whole(extent: Any) -> bool:
    return type(extent) is int or (type(extent) is float and extent.is_integer())


def _extent_rule(extent: Any, shape: list[Any]) -> str:
    match extent:
        case bool():
            return "st.shape.bool"
        case int() if extent < 0:
            negatives = sum(type(other) is int and other < 0 for other in shape)
            return "st.shape.minus-one" if negatives == 1 else "st.shape.two-negatives"
        case int():
            return "st.shape.wrap-count"
        case float():
            return "st.shape.fraction"
        case str():
            return "st.shape.string"
        case None:
            return "st.shape.null"
    return "st.shape.nested"


def _read_offsets(offsets: Any) -> tuple[int, int]:
    if not isinstance(offsets, list) or len(offsets) < 2:
        raise BadMember("st.offsets.one-item", "data_offsets is not a list of two numbers")
    if len(offsets) > 2:
        raise BadMember("st.offsets.three-items", "data_offsets has more than two items")
    begin, end = offsets
    if type(begin) is not int or type(end) is not int:
        raise BadMember("st.offsets.strings", f"the offsets {brief(offsets)} are not integers")
    if min(offsets) < 0:
        raise BadMember("st.offsets.negative", f"the offsets {brief(offsets)} are negative")
    if max(offsets) >= 2**63:
        raise BadMember("st.offsets.wrap", f"the offsets {brief(offsets)} lie beyond any file")
    if end < begin:
        raise BadMember("st.offsets.reversed", f"the range {offsets} ends before it begins")
    return begin, end


def _check_size(dtype: DType, shape: tuple[int, ...], size: int) -> None:
    bits = dtype.stored_bits(shape)
    if bits == 8 * size:
        return
    tensor = f"{dtype.name} {brief(list(shape))}"
    if bits >= 8 * 2**64:
        rule = "st.shape.wrap-count" if prod(shape) >= 2**64 else "st.shape.wrap-bytes"
        raise BadMember(rule, f"the size of {tensor} does not fit 64 bits")
    if bits % 8:
        rule = "f6-partial" if dtype.bits == 6 else "f4-odd-count" if shape else "f4-scalar"
        raise BadMember(f"st.dtype.{rule}", f"{tensor} does not fill whole bytes")
    if bits == 0:
        rule = "st.shape.empty-with-bytes"
    elif not shape and size == 0:
        rule = "st.shape.scalar-no-bytes"
    elif dtype.bits == 4 and prod(shape) == size:
        rule = "st.dtype.f4-shape-in-bytes"
    elif dtype.stored_bits([extent % 2**32 for extent in shape]) == 8 * size:
        rule = "st.shape.wrap32"
    else:
        rule = "st.shape.too-small" if bits < 8 * size else "st.shape.too-large"
    raise BadMember(rule, f"{tensor} needs {bits // 8:,} bytes, but its range has {size:,}")
