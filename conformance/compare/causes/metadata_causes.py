"""Why a metadata value was loaded wrongly. A cause must predict every item of it."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tensorproof.conformance.compare.causes.shared_causes import (
    READ_AS_SIGNED,
    READ_AS_UNSIGNED,
    narrowed_to,
    sole,
    worded,
)
from tensorproof.conformance.core.results import Cause

_INTEGER_BITS = (8, 16, 32, 64)
_FLATTENED = Cause("arrays-flattened", "nested arrays come back as one flat array")


def metadata_cause(want: Any, got: Any, is_right: Callable[[Any, Any], bool]) -> Cause | None:
    """`is_right(want, got)` is the rule by which values are compared."""
    if type(want) is str and type(got) is str and got and want.startswith(got):
        if want[len(got)] == "\0":
            return Cause("string-cut-at-nul", "the string ends at its first NUL")
        return Cause("string-cut-short", "only the start of the string came back")
    if isinstance(want, list) and (cause := _array_cause(want, got, is_right)):
        return cause
    wanted, found = _items(want), _items(got)
    if _nesting(want) != _nesting(got):
        return None
    return sole(
        cause
        for cause, misread in _misreadings()
        if all(
            type(item) is type(misread(value)) and is_right(misread(value), item)
            for value, item in zip(wanted, found, strict=True)
        )
    )


def _array_cause(want: list[Any], got: Any, is_right: Callable[[Any, Any], bool]) -> Cause | None:
    if any(isinstance(item, list) for item in want):
        items = _items(want)
        if is_right(items, got):
            return _FLATTENED
        # A string is an array too, to a reader that keeps only the numbers.
        numbers = [
            part
            for item in items
            for part in (item.encode(errors="surrogatepass") if type(item) is str else [item])
        ]
        if is_right(numbers, got):
            return worded(_FLATTENED, f"{_FLATTENED.text}, with strings as their bytes")
    if len(want) == 1 and is_right(want[0], got):
        return Cause("single-item-unwrapped", "an array of one item comes back as that item")
    if isinstance(got, list) and got and is_right(want[: len(got)], got):
        return Cause("array-cut-short", "only the start of the array came back")
    return None


def _items(value: Any) -> list[Any]:
    """The single values, in order."""
    return [item for part in value for item in _items(part)] if isinstance(value, list) else [value]


def _nesting(value: Any) -> list[Any] | None:
    return [_nesting(part) for part in value] if isinstance(value, list) else None


def _misreadings() -> Iterator[tuple[Cause, Callable[[Any], Any]]]:
    """Each changes the single values of one type, and leaves the others."""
    yield (
        Cause("integers-as-bytes", "integers of 8 bits come back as bytes objects"),
        _changing(int, lambda number: bytes([number % 256]) if -128 <= number < 256 else number),
    )
    yield Cause("booleans-as-integers", "booleans come back as integers"), _changing(bool, int)
    yield (
        Cause("bom-stripped", "a byte order mark at the start of a string is dropped"),
        _changing(str, lambda text: text.removeprefix("\ufeff")),
    )
    yield (
        Cause("utf8-read-as-latin1", "each byte of UTF-8 text comes back as a character of its own"),
        _changing(str, lambda text: text.encode(errors="surrogatepass").decode("latin-1")),
    )
    yield narrowed_to("F32"), _changing(float, _through_f32)
    yield narrowed_to("F64"), _changing(int, float)
    for bits in _INTEGER_BITS:
        yield (
            worded(READ_AS_SIGNED, "unsigned integers were read as signed"),
            _wrapping(bits, -(2 ** (bits - 1))),
        )
        yield worded(READ_AS_UNSIGNED, "signed integers were read as unsigned"), _wrapping(bits, 0)


def _changing(kind: type, change: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda value: change(value) if type(value) is kind else value


def _through_f32(number: float) -> float:
    with np.errstate(over="ignore"):
        return float(np.float32(number))


def _wrapping(bits: int, lowest: int) -> Callable[[Any], Any]:
    """Reads the integers that fit so many bits as those from `lowest` on."""

    def wrap(number: int) -> int:
        return (number - lowest) % 2**bits + lowest if -(2 ** (bits - 1)) <= number < 2**bits else number

    return _changing(int, wrap)
