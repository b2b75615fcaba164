"""The law of stochastic rounding.

The codec's grid is not known, so it is found: the two values that one input decodes to are neighbours.
Nine shares are each held to six standard errors, which chance exceeds once in 5 x 10^8.
The noise must also be new at each call and for each element, or a moving average stalls as without it.
"""

from dataclasses import dataclass

import numpy as np

from tensorproof.conformance.core.results import Cause, Finding, Outcome
from tensorproof.conformance.suites.base.stops import Stop
from tensorproof.conformance.suites.codecs import tasks
from tensorproof.conformance.suites.codecs.domain import ROUNDING
from tensorproof.conformance.suites.codecs.hosted import unsupported
from tensorproof.conformance.suites.codecs.probe import USUAL_LENGTH, Probe
from tensorproof.conformance.suites.codecs.trial import as_file
from tensorproof.conformance.suites.codecs.value_laws import number
from tensorproof.reference.codecs.states import Values
from tensorproof.reference.dtypes.blocks.terms import Array

DRAWS = 2**18
_ERRORS = 6
_ANCHORS = (0.3, 0.7, -0.45)
# An anchor may lie on the grid by chance, but hardly all three of these.
_NUDGES = (1, 1.0137, 0.9571)
_SHARES = (0.25, 0.75, 0.04)
# A period shows once so many calls, and so many draws, have repeated: chance does that once in 2^64.
_ECHO_CALLS = 4
_ECHO_DRAWS = 64
# By length, how many calls are compared. The first shows the period of a counter that is kept in a byte.
_CALLS = {USUAL_LENGTH: 256 + _ECHO_CALLS, DRAWS: 1 + _ECHO_CALLS}
# With very large blocks, fewer calls keep the rows within this many values.
_MOST_VALUES = 2**22
# How often chance may take any element's own share beyond Hoeffding's bound.
_CHANCE = 1e-9
# Independent neighbours go the same way half the time, and those that share a draw in fours 87%.
_MOST_ALIKE = 0.8
_SAME_NOISE = Cause(
    "noise-repeats",
    "the same input meets the same noise at every call, as when each call seeds a generator with a constant,"
    " the length or the data; so a state that changes slowly never moves",
)
_SHARED_NOISE = Cause("noise-shared", "neighbouring elements share one draw, so their errors add up")


@dataclass(frozen=True)
class _Draws:
    """Many round trips of one value, in blocks that are pinned to one scale.

    If there were several calls, `decoded` has a row for each.
    """

    value: float
    given: Values
    decoded: Values

    def failure(self, headline: str, cause: Cause | None = None) -> Stop:
        finding = Finding(Outcome.WRONG_VALUE, f"{number(self.value)} {headline}", input=as_file(self.given))
        return Stop(finding.because(cause))


def stochastic(probe: Probe) -> Finding:
    top = min(probe.domain.largest, 1)
    anchors = [top * it for it in _ANCHORS if it > 0 or probe.claims.signed]
    pairs = [pair for anchor in anchors if (pair := _neighbours(probe, anchor, top))]
    if not pairs:
        raise unsupported("the codec stores these values exactly")
    halfway = sum(pairs[0]) / 2
    repeated = [_draw(probe, halfway, top, length, calls) for length, calls in _CALLS.items()]
    # These come first, since noise that is not independent upsets the shares too.
    for draws in repeated:
        _check_fresh(draws)
    deviations: list[float] = []
    for low, high in pairs:
        # A division by the scale leaves an exact value a little off the grid.
        blur = 0 if probe.domain.cast else ROUNDING * top / (high - low)
        for share in _SHARES:
            deviations.append(_check_share(_draw(probe, low + share * (high - low), top), low, high, blur))
        for value in (low, high):
            _check_fixed(_draw(probe, value, top), blur, high - low)
    _check_each_element(repeated[0])
    headline = (
        f"{len(deviations)} shares lie within {max(deviations):.1f} standard errors; {_ERRORS} are allowed"
    )
    return Finding(Outcome.PASS, headline, measurements={"standard_errors": max(deviations)})


def _draw(probe: Probe, value: float, top: float, count: int = DRAWS, calls: int = 1) -> _Draws:
    given = np.full(probe.length_near(count), value, np.float32)
    block = probe.claims.block or given.size
    place = np.arange(given.size) % block
    # The second pin is for a codec whose grid starts at a block's smallest value.
    pins = [top, -top if probe.claims.signed else 0][: min(block - 1, 2)]
    for index, pin in enumerate(pins):
        given[place == index] = pin
    if calls == 1:
        decoded = probe.trip(given)
    else:
        most = max(_MOST_VALUES // given.size, 1 + _ECHO_CALLS)
        decoded = probe.call(tasks.repeat, given, min(calls, most))
    return _Draws(float(np.float32(value)), given, decoded[..., place >= len(pins)])


def _neighbours(probe: Probe, anchor: float, top: float) -> tuple[float, float] | None:
    tries = []
    for nudge in _NUDGES:
        tries.append(draws := _draw(probe, anchor * nudge, top, DRAWS // 16))
        levels, counts = np.unique(draws.decoded, return_counts=True)
        common = levels[counts >= max(draws.decoded.size // 100, 1)]
        if common.size > 2 or not common.size:
            raise draws.failure(f"decodes to {levels.size:,} different values, not to its two neighbours")
        if common.size == 2:
            if not common[0] < draws.value < common[1]:
                raise draws.failure(
                    f"decodes to {number(common[0])} and {number(common[1])}, on one side of it"
                )
            return float(common[0]), float(common[1])
    for draws in tries:
        if np.ptp(draws.decoded) == 0 and not abs(draws.decoded[0] - draws.value) <= ROUNDING * top:
            _check_apart(_draw(probe, draws.value, top, USUAL_LENGTH, _CALLS[USUAL_LENGTH]))
            raise draws.failure(
                f"always decodes to {number(draws.decoded[0])}, so it is not rounded at random"
            )
    return None


def _check_fresh(draws: _Draws) -> None:
    """The rows are those of a value halfway between two neighbours."""
    ups = draws.decoded > draws.value
    # A value that always goes one way has no noise, which its share shows.
    if ups.all() or not ups.any():
        return
    if period := _period(ups):
        if period == 1:
            raise draws.failure(f"goes up in the same elements in each of {len(ups):,} calls", _SAME_NOISE)
        cause = Cause("noise-periodic", f"the noise starts again after {period:,} calls")
        raise draws.failure(f"goes up in the same elements as {period:,} calls before", cause)
    if len(ups) > 1 + _ECHO_CALLS and _MOST_ALIKE > ups.mean() > 1 - _MOST_ALIKE:
        _check_apart(draws)


def _period(ups: Array) -> int | None:
    rows = [row.tobytes() for row in ups]
    echoes = max(_ECHO_CALLS, -(-_ECHO_DRAWS // ups.shape[1]))
    return next((lag for lag in range(1, len(rows) - echoes + 1) if rows[lag:] == rows[:-lag]), None)


def _check_apart(draws: _Draws) -> None:
    """Raises if the rows differ, but neighbours within a row hardly do."""
    alike = draws.decoded[:, 1:] == draws.decoded[:, :-1]
    varies = (draws.decoded != draws.decoded[0]).any()
    if varies and alike.size >= USUAL_LENGTH and alike.mean() > _MOST_ALIKE:
        raise draws.failure(
            f"goes the way of the element before in {alike.mean():.0%} of draws", _SHARED_NOISE
        )


def _check_each_element(draws: _Draws) -> None:
    """The share over all elements is right by now. Over many calls, that of each must be too."""
    calls, count = draws.decoded.shape
    shares = np.mean(draws.decoded > draws.value, axis=0)
    is_biased = np.abs(shares - 0.5) > np.sqrt(np.log(2 * count / _CHANCE) / (2 * calls))
    if is_biased.any():
        raise draws.failure(
            f"should go up in half of {calls:,} calls, but is far from that in {is_biased.sum():,} of"
            f" {count:,} elements; one goes up in {shares[is_biased][0]:.0%}",
            Cause("noise-stale", "an element meets much the same noise from call to call"),
        )


def _check_share(draws: _Draws, low: float, high: float, blur: float) -> float:
    """How many standard errors the share that went up lies from the one that gives an exact mean."""
    others = draws.decoded[(draws.decoded != low) & (draws.decoded != high)]
    if others.size > _rare(draws, blur):
        raise draws.failure(f"decodes to {number(others[0])} as well as to {number(low)} and {number(high)}")
    wanted, seen = (draws.value - low) / (high - low), float(np.mean(draws.decoded >= high))
    error = np.sqrt(wanted * (1 - wanted) / draws.decoded.size)
    # The last term is for few draws, where the normal tail is too thin.
    if abs(seen - wanted) > _ERRORS * error + blur + 2 * _ERRORS / draws.decoded.size:
        raise draws.failure(
            f"goes up to {number(high)} in {seen:.2%} of {draws.decoded.size:,} draws; "
            f"an exact mean needs {wanted:.2%}"
        )
    return float(abs(seen - wanted) / error) if error else 0.0


def _check_fixed(draws: _Draws, blur: float, step: float) -> None:
    moved = np.count_nonzero(~(np.abs(draws.decoded - draws.value) <= blur * step))
    if moved > _rare(draws, blur):
        raise draws.failure(f"can be stored exactly, yet moves in {moved:,} of {draws.decoded.size:,} draws")


def _rare(draws: _Draws, blur: float) -> float:
    """How many draws the blur may send astray."""
    expected = blur * draws.decoded.size
    return float(expected + _ERRORS * np.sqrt(expected) + 2 * _ERRORS) if blur else 0
