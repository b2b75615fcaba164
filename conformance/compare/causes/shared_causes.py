"""The causes that more than one hook can show. Known-failure files store the ids, so they never change."""

from collections.abc import Iterable
from dataclasses import replace

from tensorproof.conformance.core.results import Cause

ALL_ZERO = Cause("all-zero", "every value is zero")
ALL_NAN = Cause(
    "all-nan",
    "every value is NaN, as when nothing is written (a lost tail, or more)"
    " or the values are added to what out held",
)
LOST_TAIL = Cause("lost-tail", "a lost tail")

BYTE_ORDER = Cause("byte-order", "the bytes of each number are in the opposite order")
NIBBLES_EXCHANGED = Cause("nibbles-exchanged", "nibble order: the low and high nibbles are exchanged")
NIBBLE_DISTANCE = Cause("nibble-distance", "nibble order: a byte holds another pair of elements")
READ_AS_UNSIGNED = Cause("signed-read-as-unsigned", "signed codes were read as unsigned")
READ_AS_SIGNED = Cause("unsigned-read-as-signed", "unsigned codes were read as signed")
TWOS_COMPLEMENT = Cause("twos-complement", "two's complement, not offset binary")
FN_AS_FNUZ = Cause("fn-taken-as-fnuz", "fn read as fnuz, whose bias is one more")
FNUZ_AS_FN = Cause("fnuz-taken-as-fn", "fnuz read as fn, whose bias is one less")

ZERO_SIGN_LOST = Cause(
    "zero-sign-lost", "the sign of zero is lost, and in a plain float it is part of the value"
)
SUBNORMALS_FLUSHED = Cause("subnormals-flushed", "subnormals are flushed to zero")
LEADING_ONE = Cause(
    "subnormals-given-leading-one",
    "only zeros and subnormals are wrong: an exponent field of 0 has no leading 1",
)
NON_FINITE_CODES = Cause("non-finite-codes", "only the codes for infinity and NaN are wrong")
TRUNCATED = Cause("truncated", "the values were cut off towards zero, not rounded to nearest")

SUBNORMAL_SCALES_FLUSHED = Cause(
    "subnormal-scales-flushed", "subnormal scales are flushed to zero, although real models are full of them"
)
SCALE_SIGN_IGNORED = Cause(
    "scale-sign-ignored", "the scale's sign is ignored, although half of real scales are negative"
)
E8M0_SHIFTED = Cause("e8m0-shifted", "E8M0 shifted into a float32 exponent, where byte 0 is zero")
SCALE_HALVED = Cause("scale-halved", "the scale is 0.5 times the right one")
SCALE_DOUBLED = Cause("scale-doubled", "the scale is 2 times the right one")
ZERO_POINT_ONE_LOW = Cause("zero-point-one-low", "every code is off by +1: a wrong zero point")
ZERO_POINT_ONE_HIGH = Cause("zero-point-one-high", "every code is off by -1: a wrong zero point")
ZERO_POINT_LEFT_OUT = Cause("zero-point-left-out", "the zero point is left out")
OFFSET_NEGATED = Cause("offset-negated", "the minimum has the wrong sign")
OFFSET_LEFT_OUT = Cause("offset-left-out", "the minimum is left out")


def worded(cause: Cause, text: str) -> Cause:
    """The same fault, in the words of one hook or input."""
    return replace(cause, text=text)


def narrowed_to(dtype: str) -> Cause:
    """A conversion that no declaration permits."""
    return Cause(f"narrowed-to-{dtype.lower()}", f"the values went through {dtype}, which cannot hold them")


def read_as(dtype: str) -> Cause:
    return Cause(f"read-as-{dtype.lower().replace('_', '-')}", f"the bytes were read as {dtype}")


def sole(fitting: Iterable[Cause]) -> Cause | None:
    """Return the first cause if all are the same fault. An input that fits two faults proves neither."""
    causes = list(fitting)
    return causes[0] if len({cause.id for cause in causes}) == 1 else None
