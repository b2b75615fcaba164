"""Why a reader's offsets are wrong. A cause must predict every offset of that form, right or wrong."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from tensorproof.conformance.compare.causes.shared_causes import sole
from tensorproof.conformance.compare.headers import Header
from tensorproof.conformance.core.results import Cause
from tensorproof.reference.gguf.reader import DEFAULT_ALIGNMENT
from tensorproof.reference.gguf.tensors import round_up
from tensorproof.reference.safetensors.header import PREFIX
from tensorproof.reference.text import counted


@dataclass(frozen=True)
class Reported:
    """One offset that a reader gave, for a tensor that lies `relative` bytes into the data of `header`."""

    name: str
    header: Header
    relative: int
    is_absolute: bool
    got: int

    @property
    def start(self) -> int:
        return self.header.data_start if self.is_absolute else 0

    @property
    def want(self) -> int:
        return self.start + self.relative


Guess = tuple[Cause, Callable[[Reported], int]]

_NARROWINGS: dict[Cause, tuple[Callable[[int], int], ...]] = {
    Cause("offset-32-bits", "offsets are cut to 32 bits"): (
        lambda offset: offset % 2**32,
        lambda offset: (offset + 2**31) % 2**32 - 2**31,
    ),
    Cause("offset-float32", "offsets went through a float32, which is exact only up to 2^24"): (
        lambda offset: int(np.float32(offset)),
    ),
    Cause("offset-6-digits", "offsets are rounded to 6 digits, as by %g"): (
        lambda offset: int(float(f"{offset:g}")),
    ),
}


def offset_cause(offsets: Sequence[Reported], headers: Sequence[Header]) -> Cause | None:
    """`offsets` are of one form, and some are wrong. `headers` are those of a set's files, in order."""
    # The sum wraps alike in 32 bits and in 64, so this comes before the guesses at a width.
    if all(offset.got == offset.want % 2**64 for offset in offsets):
        return Cause("offset-wraps", "adding the data's start overflows, and gives a place before the data")
    guesses = [*_narrowings(), *_wrong_origins(offsets, headers)]
    fitting = [
        cause for cause, predict in guesses if all(predict(offset) == offset.got for offset in offsets)
    ]
    return sole(fitting) or _shift(offsets)


def _narrowings() -> Iterator[Guess]:
    """The number may be narrowed before the data's start is added, or after."""
    for cause, ways in _NARROWINGS.items():
        for narrow in ways:
            yield cause, lambda offset, narrow=narrow: narrow(offset.want)  # type: ignore[misc]
            yield cause, lambda offset, narrow=narrow: offset.start + narrow(offset.relative)  # type: ignore[misc]


def _wrong_origins(offsets: Sequence[Reported], headers: Sequence[Header]) -> Iterator[Guess]:
    example = offsets[0]
    if not example.is_absolute:
        text = "these count from the start of the file; give such a number as offset"
        yield Cause("offset-absolute", text), lambda offset: offset.header.data_start + offset.relative
        return
    # Zeros alone may as well be a field that was never filled.
    if any(offset.relative for offset in offsets):
        text = "these count from the start of the data; give such a number as relative_offset"
        yield Cause("offset-relative", text), lambda offset: offset.relative
    starts = _gguf_starts() if example.header.alignment else _safetensors_starts()
    for cause, start_of in (*_set_starts(headers), *starts):
        yield cause, lambda offset, start_of=start_of: start_of(offset.header) + offset.relative  # type: ignore[misc]


Start = tuple[Cause, Callable[[Header], int]]


def _set_starts(headers: Sequence[Header]) -> Iterator[Start]:
    text = "every file's data is taken to start where the first one's does"
    yield Cause("first-part-start", text), lambda _: headers[0].data_start

    def through_the_set(header: Header) -> int:
        return sum(len(earlier.file) for earlier in headers[: headers.index(header)]) + header.data_start

    text = "offsets run on through the files of the set; each counts from the start of its own file"
    yield Cause("offset-through-set", text), through_the_set


def _gguf_starts() -> Iterator[Start]:
    text = "the data is taken to start where the descriptions end, without the padding"
    yield Cause("padding-missing", text), lambda header: header.end
    text = f"the header is padded to {DEFAULT_ALIGNMENT} bytes, and not to general.alignment"
    yield Cause("alignment-ignored", text), lambda header: round_up(header.end, DEFAULT_ALIGNMENT)
    text = "a header that ends on a multiple of the alignment is padded all the same"
    yield Cause("padding-extra", text), lambda header: round_up(header.end + 1, header.alignment or 1)


def _safetensors_starts() -> Iterator[Start]:
    text = f"the {PREFIX} bytes that hold the header's length are not counted"
    yield Cause("length-bytes-missing", text), lambda header: header.data_start - PREFIX
    text = "the data is taken to start on a multiple of 8, which the format does not promise"
    yield Cause("alignment-assumed", text), lambda header: round_up(header.data_start, 8)


def _shift(offsets: Sequence[Reported]) -> Cause | None:
    """One tensor alone does not show that the fault is in what all have in common."""
    shifts = {offset.got - offset.want for offset in offsets}
    if len(shifts) > 1 or len(offsets) < 2:
        return None
    (shift,) = shifts
    text = f"every offset is {counted(abs(shift), 'byte')} too {'high' if shift > 0 else 'low'}"
    return Cause("data-start", f"{text}, so the data is taken to start elsewhere")
