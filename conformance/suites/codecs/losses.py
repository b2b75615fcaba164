"""A round trip seen block by block, and why its values were lost."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tensorproof.conformance.compare.causes.blanks import all_blank
from tensorproof.conformance.compare.causes.shared_causes import (
    ALL_NAN,
    NIBBLES_EXCHANGED,
    SCALE_DOUBLED,
    SCALE_HALVED,
    worded,
)
from tensorproof.conformance.compare.quantized.stored import relative_error
from tensorproof.conformance.core.results import Cause
from tensorproof.conformance.suites.codecs.probe import Probe
from tensorproof.conformance.suites.codecs.state_laws import tensor_scale_cause
from tensorproof.reference.codecs.states import Values, in_blocks
from tensorproof.reference.dtypes.blocks.terms import Array

# A repair explains a decode if it takes a relative error from above this to a third of it, or less.
_WRONG = 0.25
_REPAIRED = 1 / 3
_DWARFED = Cause("dwarfed-blocks-lost", "only blocks beside larger ones are lost, as under another's scale")
_FACTORS = {0.5: SCALE_HALVED, 2: SCALE_DOUBLED, -1: Cause("negated", "every value has the opposite sign")}


@dataclass(frozen=True)
class Trip:
    """An input and its decode. `block` is the count of values that are judged together."""

    label: str
    values: Values
    decoded: Values
    block: int

    @cached_property
    def rows(self) -> Array:
        return in_blocks(self.values.astype(np.float64), self.block)

    @cached_property
    def decoded_rows(self) -> Array:
        return in_blocks(self.decoded.astype(np.float64), self.block)

    @cached_property
    def peaks(self) -> Array:
        return np.asarray(np.abs(self.rows).max(axis=1))

    @cached_property
    def sizes(self) -> Array:
        return np.minimum(self.values.size - np.arange(0, self.values.size, self.block), self.block)

    @cached_property
    def error(self) -> float:
        return relative_error(self.values, self.decoded)

    @cached_property
    def gain(self) -> float:
        """The factor that takes the values nearest to their decode."""
        return float(np.vdot(self.rows, self.decoded_rows) / np.vdot(self.rows, self.rows))

    @cached_property
    def shrinking(self) -> float:
        """The factor that takes the decode nearest to the values."""
        return float(np.vdot(self.rows, self.decoded_rows) / np.vdot(self.decoded_rows, self.decoded_rows))

    @property
    def explained(self) -> float:
        """The share of the values' energy that the decode accounts for, negative if it is opposed to them."""
        return self.gain * abs(self.shrinking)

    @property
    def is_scaled(self) -> bool:
        """Whether one factor on all values explains the error."""
        return self.gain != 0 and self.is_repaired_by(self.decoded.astype(np.float64) / self.gain)

    def dropped(self) -> Array:
        return np.asarray((self.decoded_rows == 0) & (self.rows != 0))

    def least_kept(self) -> Array:
        """For each block, the least magnitude that did not become zero, or infinity."""
        is_kept = (self.decoded_rows != 0) & (self.rows != 0)
        return np.asarray(np.abs(self.rows).min(axis=1, where=is_kept, initial=np.inf))

    def is_repaired_by(self, decoded: Array) -> bool:
        return self.error > _WRONG and relative_error(self.values, decoded) <= _REPAIRED * min(self.error, 1)


def ordinary_cause(trip: Trip) -> Cause | None:
    if blank := all_blank(trip.decoded):
        return worded(blank, "every value is NaN") if blank is ALL_NAN else blank
    # The blocks have one largest magnitude, so a codec that keeps only that gives one number too.
    if np.ptp(trip.decoded) == 0 and not np.isclose(trip.decoded[0], trip.peaks[0], rtol=0.02, atol=0):
        return Cause("all-alike", "every value decodes to the same number")
    if trip.is_scaled:
        known = (cause for usual, cause in _FACTORS.items() if abs(trip.gain / usual - 1) < 0.05)
        return next(known, Cause("scale-wrong", f"the values are {trip.gain:.3g} times the right ones"))
    return next((cause for cause, decoded in _reorderings(trip) if trip.is_repaired_by(decoded)), None)


def _reorderings(trip: Trip) -> Iterator[tuple[Cause, Array]]:
    decoded = trip.decoded
    if decoded.size % 2 == 0:
        text = "neighbours have changed places, as when the low and high nibbles are exchanged"
        yield worded(NIBBLES_EXCHANGED, text), decoded.reshape(-1, 2)[:, ::-1].ravel()
    yield Cause("reversed", "the values are in reverse order"), decoded[::-1]
    if decoded.size % trip.block == 0:
        yield Cause("blocks-reversed", "each block is in reverse order"), trip.decoded_rows[:, ::-1].ravel()
    for step in (1, -1):
        yield Cause("shifted", "each value is in its neighbour's place"), np.roll(decoded, step)


def loss_cause(probe: Probe, trips: list[Trip], judged: list[Array], lost: list[Array]) -> Cause | None:
    """The kind of block that holds every loss, and of which most are lost.

    `judged` and `lost` have a flag for each block of each trip.
    """
    is_judged = np.concatenate(judged)
    is_lost = np.concatenate(lost)[is_judged]
    shares = {
        cause: is_lost.sum() / is_of_kind[is_judged].sum()
        for cause, is_of_kind in _kinds(probe, trips, np.concatenate(lost))
        if is_of_kind[is_judged][is_lost].all()
    }
    cause = max(shares, key=shares.__getitem__, default=None)
    if cause is None or shares[cause] <= 0.5:
        return None
    return (cause is _DWARFED and tensor_scale_cause(probe)) or cause


def _kinds(probe: Probe, trips: list[Trip], is_lost: Array) -> Iterator[tuple[Cause, Array]]:
    starts = [np.arange(0, trip.values.size, trip.block) for trip in trips]
    lows, highs = (
        np.concatenate([extreme.reduceat(trip.values, at) for trip, at in zip(trips, starts, strict=True)])
        for extreme in (np.minimum, np.maximum)
    )
    peaks = np.concatenate([trip.peaks for trip in trips])
    text = "only constant blocks are lost, as when max - min gives a scale of zero"
    yield Cause("constant-blocks-lost", text), lows == highs
    if probe.claims.signed:
        yield Cause("positive-blocks-lost", "only blocks without a negative value are lost"), lows >= 0
        yield Cause("negative-blocks-lost", "only blocks without a positive value are lost"), highs <= 0
        yield Cause("one-sign-blocks-lost", "only blocks of one sign are lost"), (lows >= 0) | (highs <= 0)
    if probe.claims.block:
        is_short = np.concatenate([trip.sizes < trip.block for trip in trips])
        yield Cause("short-last-block", "only a short last block is lost"), is_short
        is_last = np.concatenate([at == at[-1] for at in starts])
        yield Cause("last-block-lost", "only the last block is lost"), is_last
    smallest, largest = peaks[is_lost].min(), peaks[is_lost].max()
    if largest < np.median(peaks):
        text = f"only blocks of values up to {largest:.2g} are lost; floor= declares where precision ends"
        yield Cause("small-blocks-lost", text), peaks <= largest
    if smallest > np.median(peaks):
        text = f"only blocks that reach {smallest:,.3g} or more are lost; finite_range= declares a limit"
        yield Cause("large-blocks-lost", text), peaks >= smallest
    ratios = np.concatenate([trip.peaks / trip.peaks.max() for trip in trips])
    if ratios[is_lost].max() < 1:
        yield _DWARFED, ratios <= ratios[is_lost].max()
