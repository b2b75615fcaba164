"""What the laws ask of a codec inside the worker. Only plain data comes back."""

import hashlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from tensorproof.conformance.arrays.reading import from_array
from tensorproof.conformance.core.replies import ContractError
from tensorproof.conformance.suites.base.stops import Stop
from tensorproof.conformance.suites.codecs.hosted import Hosted, as_values
from tensorproof.reference.codecs.codec import takes_length
from tensorproof.reference.codecs.footprint import Contents, OpaqueState, contents_of, memory_of, size_of
from tensorproof.reference.codecs.saving import restored, saved
from tensorproof.reference.codecs.states import Values


@dataclass(frozen=True)
class Footprint:
    """`arrays` has a digest and a size for each. It is empty if `opaque` says why none could be found.

    `memory` is what the arrays occupy, which is less than their sizes if they overlap.
    """

    reported: float | None
    arrays: tuple[tuple[bytes, int], ...] = ()
    scalar_bytes: int = 0
    memory: int = 0
    opaque: str = ""

    def array_bytes(self, without: frozenset[bytes] = frozenset()) -> int:
        return sum(size for digest, size in self.arrays if digest not in without)


@dataclass(frozen=True)
class Interleaved:
    """The input after encode, and decodes of one state: at once, again, and after another was encoded."""

    given: Values
    first: Values
    again: Values
    later: Values


@dataclass(frozen=True)
class Reloaded:
    """Decodes of a state before and after it is saved, and of its loaded copy, with what that changed."""

    before: Values
    after: Values
    loaded: Values
    change: str


def declared_lengths(hosted: Hosted, lengths: list[int]) -> list[int]:
    return [it for it in lengths if hosted.call("lengths", takes_length, hosted.codec, it)]


def listed_lengths(hosted: Hosted, most: int) -> list[int]:
    lengths = hosted.codec.lengths
    listed = lengths[:most] if isinstance(lengths, range) else lengths
    return sorted(map(int, listed)) if isinstance(listed, range | list | tuple | set | frozenset) else []


def encodes(hosted: Hosted, values: Values) -> None:
    hosted.encode(values)


def repeat(hosted: Hosted, values: Values, count: int) -> Values:
    """A row for each of so many round trips. A slow codec gets as many as its time allows."""
    rows = [hosted.trip(values)]
    while len(rows) < count and hosted.has_time():
        rows.append(hosted.trip(values))
    return np.stack(rows)


def mean_trip(hosted: Hosted, values: Values, count: int) -> Any:
    return sum(hosted.trip(values).astype(np.float64) for _ in range(count)) / count


def interleave(hosted: Hosted, values: Values, other: Values) -> Interleaved:
    given = hosted.array(values)
    state = hosted.call("encode", hosted.codec.encode, given)
    left = as_values(given)
    first, again = hosted.decode(state, values.size), hosted.decode(state, values.size)
    _disturb(hosted, other)
    return Interleaved(left, first, again, hosted.decode(state, values.size))


def reload(hosted: Hosted, values: Values, other: Values) -> Reloaded:
    state = hosted.encode(values)
    before = hosted.decode(state, values.size)
    kept = hosted.call("save", saved, hosted.codec, state)
    after = hosted.decode(state, values.size)
    # What save leaves out must not be found in something that the codec still holds.
    hosted.call("save", saved, hosted.codec, hosted.encode(other))
    copy = hosted.call("load", restored, hosted.codec, kept)
    try:
        loaded = hosted.decode(copy, values.size)
    except Stop as stop:
        raise Stop(stop.finding.adding(when="after save and load"), "load", stop.refusal) from None
    return Reloaded(before, after, loaded, _change(hosted, state, copy))


def measure(hosted: Hosted, values: Values) -> Footprint:
    state = hosted.encode(values)
    reported = _reported(hosted, state) if hosted.codec.nbytes else None
    contents = find_contents(hosted, state)
    if isinstance(contents, str):
        return Footprint(reported, opaque=contents)
    arrays = tuple((hashlib.sha256(from_array(it).data).digest(), size_of(it)) for it in contents.arrays)
    return Footprint(reported, arrays, contents.scalar_bytes, memory_of(contents.arrays))


def find_contents(hosted: Hosted, state: Any) -> Contents | str:
    """The state's arrays, or why they cannot be found."""

    def find() -> Contents | str:
        try:
            return contents_of(hosted.codec, state)
        except OpaqueState as error:
            if hosted.codec.buffers:
                raise ContractError(f"buffers must return arrays, but {error}") from None
            return str(error)

    contents: Contents | str = hosted.call("buffers", find)
    return contents


def _reported(hosted: Hosted, state: Any) -> float:
    assert hosted.codec.nbytes
    size = hosted.call("nbytes", hosted.codec.nbytes, state)
    if not isinstance(size, Real) and getattr(size, "shape", None) != ():
        raise ContractError(f"nbytes returned a {type(size).__name__}, not a number")
    return float(size)


def _disturb(hosted: Hosted, other: Values) -> None:
    state = hosted.encode(other)
    # A fault with the other input is for other laws to report.
    with suppress(Stop):
        hosted.decode(state, other.size)


def _change(hosted: Hosted, state: Any, copy: Any) -> str:
    if isinstance(state, Mapping) and isinstance(copy, Mapping) and set(state) != set(copy):
        return f"the keys {sorted(map(str, state))} came back as {sorted(map(str, copy))}"
    with suppress(Stop, ContractError):
        old, new = (find_contents(hosted, it) for it in (state, copy))
        if isinstance(old, Contents) and isinstance(new, Contents) and new.nbytes > 1.5 * old.nbytes + 1024:
            return f"a state of {old.nbytes:,} bytes takes {new.nbytes:,} once it is loaded"
    return ""


def differing(first: Values, second: Values) -> Any:
    """Where they differ, with both zeros as one value and all NaNs as another."""
    return np.flatnonzero((first != second) & ~(np.isnan(first) & np.isnan(second)))
