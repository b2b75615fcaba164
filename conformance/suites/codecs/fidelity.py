"""The law that values are not lost, which needs no `bound` and which no declaration lifts.

How coarse a codec may be is not known, so it is measured on ordinary values, which must be recognisable.
Every other input is then held to that.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from tensorproof.conformance.core.results import PASSED, Finding, Outcome
from tensorproof.conformance.suites.base.stops import Stop
from tensorproof.conformance.suites.codecs import tasks
from tensorproof.conformance.suites.codecs.domain import UNSCALED_FLOOR, UNSCALED_LARGEST, Domain
from tensorproof.conformance.suites.codecs.losses import Trip, loss_cause, ordinary_cause
from tensorproof.conformance.suites.codecs.probe import USUAL_LENGTH, Probe
from tensorproof.conformance.suites.codecs.trial import shown
from tensorproof.conformance.suites.codecs.value_laws import breach
from tensorproof.generators.codecs.cases import CodecCase
from tensorproof.generators.codecs.levels import LEVEL, level, signs
from tensorproof.reference.codecs.states import LARGEST, Values, in_blocks
from tensorproof.reference.dtypes.blocks.terms import Array
from tensorproof.reference.text import counted

# The share of the values' energy that the decode must account for. A sign and a scale give 0.75, three
# levels with stochastic rounding 0.67, and noise 0.
_LEAST_EXPLAINED = 0.4
# The same for a codec that keeps only the largest values. The largest 1% of uniform ones give 0.03.
_LEAST_KEPT = 0.025
# No codec is larger or smaller by these factors. A sign times the largest magnitude is 1.5 times too large,
# and powers of two that are rounded down 1.45 times too small.
_MOST_GAIN = 1.6
_MOST_SHRINKING = 1.55
# Three levels are 1.5 times too small when halved, and at most 1.25 times when they are not.
_SUSPECT_SHRINKING = 1.35
_HALF = 0.6
# A block as one value: its mean is off by 0.5, and its largest by 1, as zeros are.
_MOST_FLAT_ERROR = 0.75
# No error under this share of a block's largest is a loss. MXFP4's reaches 1/4, and a halved scale's 1/2.
_LEAST_TOLERANCE = 1 / 3
# Over the error that nine in ten ordinary values stay under. Two bits can be off by over twice that.
_MARGIN = 3
# So many values make that share steady.
_LEAST_SAMPLE = 32
# A block's largest keeps this much of the block's mean magnitude, and grows by no more than the second.
# Two bits that are fitted to normal values give 0.45 and 1.51.
_PEAK_LIMITS = (0.4, 1.75)
# Blocks are judged from so many times the floor, where it explains less than the least tolerance.
_ABOVE_FLOOR = 4
# Stochastic rounding with such a tolerance can drop a block's largest by chance, so the mean of many trips
# decides. With three levels, that is further off than allowed less than once in 10^15.
_COARSE = 0.6
_TRIPS = 64
_MEAN_TOLERANCE = 0.4
_POWERS = (*range(-32, 16, 4), *range(16, 128, 16))


@dataclass(frozen=True)
class _Range:
    """Blocks are judged from `_ABOVE_FLOOR` times the greater floor up to `largest`."""

    floor: float
    # A share of the tensor's largest magnitude.
    tensor_floor: float
    largest: float

    @property
    def unit(self) -> float:
        """The factor on the fixed inputs: 1, unless that is near the floor or out of range."""
        above = 2.0 ** np.ceil(np.log2(max(_ABOVE_FLOOR**2 * self.floor, 1)))
        return float(min(above, self.largest))

    def covers(self, trip: Trip) -> Array:
        """For each block. However high the floor is declared, the top of the range is judged."""
        least = min(_ABOVE_FLOOR * self.floor, self.unit * LEVEL / 2)
        return (trip.peaks > 0) & (
            trip.peaks >= max(least, _ABOVE_FLOOR * self.tensor_floor * trip.peaks.max())
        )


@dataclass(frozen=True)
class _Coarseness:
    """What a codec does to ordinary values."""

    # The error that is still no loss, as a share of the block's largest magnitude.
    tolerance: float
    # The share that becomes zero, if those are the smallest of each block.
    dropped: float
    # Whether that share is a quota, which is also taken from values of one magnitude.
    has_quota: bool

    @property
    def demand(self) -> str:
        within = f", and no error exceeds {self.tolerance:.0%} of it" if self.tolerance < 1 else ""
        return f"a block's largest value comes back at about its size{within}"

    def lost(self, trip: Trip) -> Array:
        """For each value, in a row for each block."""
        values, peaks = trip.rows, trip.peaks[:, None]
        decoded = np.where(self._may_drop(trip), values, trip.decoded_rows)
        means = np.abs(values).sum(axis=1, keepdims=True) / trip.sizes[:, None]
        kept = decoded * np.sign(values)
        is_peak_kept = (kept >= _PEAK_LIMITS[0] * means) & (kept <= _PEAK_LIMITS[1] * peaks)
        is_near = np.abs(decoded - values) <= self.tolerance * peaks
        return np.asarray(~is_near | ((np.abs(values) == peaks) & ~is_peak_kept))

    def _may_drop(self, trip: Trip) -> Array:
        """A codec that keeps only the largest values may do so in any block."""
        is_dropped, least_kept = trip.dropped(), trip.least_kept()
        is_smaller = np.less_equal if self.has_quota else np.less
        is_in_quota = is_dropped.sum(axis=1) <= np.ceil(1.25 * self.dropped * trip.sizes)
        keeps_enough = np.isfinite(least_kept) | (self.has_quota & (trip.sizes * (1 - self.dropped) < 1))
        is_excused = (is_in_quota & keeps_enough)[:, None] & is_smaller(
            np.abs(trip.rows), least_kept[:, None]
        )
        return np.asarray(is_dropped & is_excused)


def values_return(probe: Probe, case: CodecCase) -> Finding:
    demanded, advised = _ranges(probe.domain)
    length = probe.length_near(max(USUAL_LENGTH, 4 * probe.span))
    usual = _trip(probe, "ordinary values", level(length, probe.span) * np.float32(demanded.unit))
    dropped = _share_dropped(usual)
    if (finding := _recognisable(usual, dropped)).outcome.fails():
        return shown(finding, usual.values)
    flat = _trip(probe, "values of one magnitude", signs(length) * np.float32(demanded.unit))
    if _is_halved(probe, usual, flat):
        return shown(_unrecognisable(flat, "come back too small"), flat.values)
    has_quota = dropped > 0 and abs(flat.dropped().sum() / length - dropped) <= dropped / 2
    coarseness = _Coarseness(_tolerance(usual), dropped, bool(has_quota))
    trips = [_trip(probe, label, values) for label, values in _inputs(probe, case, demanded, advised)]
    trips += [usual, flat]
    losses = [_lost(probe, coarseness, trip) for trip in trips]
    if (finding := _first_loss(probe, coarseness, demanded, trips, losses)).outcome.fails():
        return finding
    if (finding := _first_loss(probe, coarseness, advised, trips, losses)).outcome.fails():
        meaning = (
            "such moments are common; floor=, or a share as tensor_scale=, declares where precision ends"
        )
        return replace(finding, outcome=Outcome.ADVISORY).adding(meaning=meaning)
    return Finding(Outcome.PASS, counted(len(trips), "input"))


def resemblance(domain: Domain, values: Values, decoded: Values) -> Finding:
    """The least that any codec keeps of any distribution, for inputs too large to try in other ways."""
    if np.abs(values).max() < _ABOVE_FLOOR * _ranges(domain)[0].floor:
        return PASSED
    trip = Trip("the values", values, decoded, values.size)
    return PASSED if trip.explained >= _LEAST_KEPT**2 else _unrecognisable(trip, "are lost")


def _ranges(domain: Domain) -> tuple[_Range, _Range]:
    """Where a loss fails, and where it is advisory since the codec has not said where its precision ends."""
    claims = domain.claims
    floor = max(claims.floor or 0, domain.cast.smallest_normal if domain.cast else 0)
    is_absolute = claims.bound_kind == "absolute" and claims.bound is not None
    floor = max(floor, (claims.bound or 0) if is_absolute else 0)
    largest = domain.largest
    if not claims.largest and not domain.cast:
        if claims.block == 1 and claims.bound is None:
            largest = min(largest, UNSCALED_LARGEST)
        largest = min(max(largest, _ABOVE_FLOOR**2 * floor), LARGEST)
    advised = _Range(floor, claims.tensor_floor or 0, largest)
    if claims.floor is None and not domain.cast and not is_absolute:
        floor = UNSCALED_FLOOR
    return _Range(floor, domain.tensor_floor, largest), advised


def _inputs(probe: Probe, case: CodecCase, demanded: _Range, advised: _Range) -> Iterator[tuple[str, Values]]:
    """Zeros would make outliers of the other values, so an input is repeated to reach a usable length."""
    for edge in case.inputs(probe.claims.block):
        size, is_usable = edge.values.size, probe.handles(edge.values.size)
        if (edge.group == "ends" and not is_usable) or (edge.group == "uneven" and not probe.claims.block):
            continue
        length = size if is_usable else probe.length_near(size, probe.handles)
        yield edge.label, np.resize(edge.values, length) * np.float32(demanded.unit)
    both = np.append(level(probe.span, probe.span), signs(probe.span))
    both = np.resize(both, probe.length_near(both.size))
    lowest = [
        2.0 ** np.ceil(np.log2(max(probe.domain.least, _ABOVE_FLOOR * covered.floor) / LEVEL))
        for covered in (advised, demanded)
    ]
    for scale in sorted({*lowest, *(2.0**power for power in _POWERS), demanded.largest}):
        if lowest[0] <= scale <= demanded.largest:
            yield f"values up to {scale * LEVEL:.3g}", both * np.float32(scale)


def _trip(probe: Probe, label: str, values: Values) -> Trip:
    values = values if probe.claims.signed else np.abs(values)
    try:
        return Trip(label, values, probe.trip(values), probe.span if probe.claims.block else values.size)
    except Stop as stop:
        raise Stop(shown(stop.finding, values).adding(found=label), stop.at, stop.refusal) from None


def _lost(probe: Probe, coarseness: _Coarseness, trip: Trip) -> Array:
    lost = coarseness.lost(trip)
    if not probe.claims.stochastic or coarseness.tolerance < _COARSE or not lost.any():
        return lost
    means = in_blocks(probe.call(tasks.mean_trip, trip.values, _TRIPS), trip.block)
    return np.asarray(lost & ~(np.abs(means - trip.rows) <= _MEAN_TOLERANCE * trip.peaks[:, None]))


def _share_dropped(trip: Trip) -> float:
    """Zero unless the smallest of each block go. If only its largest stays, a block has only its scale."""
    is_dropped = trip.dropped()
    is_ordered = (np.abs(trip.rows) <= trip.least_kept()[:, None])[is_dropped].all()
    has_codes = np.count_nonzero(trip.decoded) > 1.5 * len(trip.rows) or trip.block <= 4
    return float(is_dropped.sum() / trip.values.size) if is_ordered and has_codes else 0


def _recognisable(trip: Trip, dropped: float) -> Finding:
    if not trip.explained >= (_LEAST_KEPT if dropped > 0.5 else _LEAST_EXPLAINED):
        return _unrecognisable(trip, "are lost")
    if trip.gain > _MOST_GAIN or trip.shrinking > _MOST_SHRINKING or trip.is_scaled:
        return _unrecognisable(trip, f"come back too {'large' if trip.gain > 1 else 'small'}")
    if (
        trip.error > _MOST_FLAT_ERROR
        and not np.ptp(trip.decoded_rows[trip.sizes == trip.block], axis=1).any()
    ):
        return _unrecognisable(trip, "come back as one value for each block, which is not its mean")
    return PASSED


def _unrecognisable(trip: Trip, what: str) -> Finding:
    errors = np.abs(trip.decoded.astype(np.float64) - trip.values)
    finding = breach("", np.array([errors.argmax()]), trip.values, trip.decoded, symptom="values-lost")
    headline = f"{trip.label} {what}: the relative RMS error is {trip.error:.0%}"
    worst = {"worst": finding.evidence["first"]}
    return replace(finding, headline=headline, evidence=worst).because(ordinary_cause(trip))


def _is_halved(probe: Probe, usual: Trip, flat: Trip) -> bool:
    """Halving does little more harm to three levels than rounding does, but no magnitude then comes back."""
    if usual.shrinking <= _SUSPECT_SHRINKING or flat.gain > _HALF:
        return False
    return _trip(probe, flat.label, flat.values * np.float32(_HALF)).gain <= _HALF


def _tolerance(trip: Trip) -> float:
    """By the better parts and sign, so that a fault in some values does not pass for coarseness."""
    errors = np.abs(trip.decoded.astype(np.float64) - trip.values) / trip.peaks.max()
    samples = [errors, errors[trip.values > 0], errors[trip.values < 0]]
    usual = min(_usual_error(sample, trip.block) for sample in samples if sample.size)
    return max(_MARGIN * usual, _LEAST_TOLERANCE)


def _usual_error(errors: Array, block: int) -> float:
    width = min(max(block, _LEAST_SAMPLE), max(errors.size // 4, 1))
    parts = in_blocks(errors[: errors.size - errors.size % width], width)
    return float(np.quantile(np.quantile(parts, 0.9, axis=1), 0.25))


def _first_loss(
    probe: Probe, coarseness: _Coarseness, covered: _Range, trips: list[Trip], losses: list[Array]
) -> Finding:
    judged = [covered.covers(trip) for trip in trips]
    losses = [lost & blocks[:, None] for lost, blocks in zip(losses, judged, strict=True)]
    for trip, lost in zip(trips, losses, strict=True):
        if lost.any():
            places = np.flatnonzero(lost)
            finding = breach("are lost", places, trip.values, trip.decoded, symptom="values-lost")
            finding = finding.adding(demand=coarseness.demand, found=trip.label)
            cause = loss_cause(probe, trips, judged, [np.asarray(it.any(axis=1)) for it in losses])
            return shown(finding, trip.values).because(cause)
    return PASSED
