"""The law of stochastic rounding.

The codec's grid is not known, so it is found: the two values that one input decodes to are neighbours.
Nine shares are each held to six standard errors, which chance exceeds once in 5 x 10^8.
"""

from dataclasses import dataclass

import numpy as np

from tensorproof.conformance.core.results import Finding, Outcome
from tensorproof.conformance.suites.codecs.domain import ROUNDING
from tensorproof.conformance.suites.codecs.hosted import Stop, unsupported
from tensorproof.conformance.suites.codecs.probe import Probe
from tensorproof.conformance.suites.codecs.trial import as_file
from tensorproof.conformance.suites.codecs.value_laws import number
from tensorproof.reference.codecs.states import Values

DRAWS = 2**18
_ERRORS = 6
_ANCHORS = (0.3, 0.7, -0.45)
# An anchor may lie on the grid by chance, but hardly all three of these.
_NUDGES = (1, 1.0137, 0.9571)
_SHARES = (0.25, 0.75, 0.04)


@dataclass(frozen=True)
class _Draws:
    """Many round trips of one value, in blocks that are pinned to one scale."""

    value: float
    given: Values
    decoded: Values

    def failure(self, headline: str) -> Stop:
        return Stop(
            Finding(Outcome.WRONG_VALUE, f"{number(self.value)} {headline}", input=as_file(self.given))
        )


def stochastic(probe: Probe) -> Finding:
    top = min(probe.domain.largest, 1)
    anchors = [top * it for it in _ANCHORS if it > 0 or probe.claims.signed]
    pairs = [pair for anchor in anchors if (pair := _neighbours(probe, anchor, top))]
    if not pairs:
        raise unsupported("the codec stores these values exactly")
    deviations: list[float] = []
    for low, high in pairs:
        # A division by the scale leaves an exact value a little off the grid.
        blur = 0 if probe.domain.cast else ROUNDING * top / (high - low)
        for share in _SHARES:
            deviations.append(_check_share(_draw(probe, low + share * (high - low), top), low, high, blur))
        for value in (low, high):
            _check_fixed(_draw(probe, value, top), blur, high - low)
    headline = (
        f"{len(deviations)} shares lie within {max(deviations):.1f} standard errors; {_ERRORS} are allowed"
    )
    return Finding(Outcome.PASS, headline, measurements={"standard_errors": max(deviations)})


def _draw(probe: Probe, value: float, top: float, count: int = DRAWS) -> _Draws:
    given = np.full(probe.length_near(count), value, np.float32)
    block = probe.claims.block or given.size
    place = np.arange(given.size) % block
    # The second pin is for a codec whose grid starts at a block's smallest value.
    pins = [top, -top if probe.claims.signed else 0][: min(block - 1, 2)]
    for index, pin in enumerate(pins):
        given[place == index] = pin
    return _Draws(float(np.float32(value)), given, probe.trip(given)[place >= len(pins)])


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
            raise draws.failure(
                f"always decodes to {number(draws.decoded[0])}, so it is not rounded at random"
            )
    return None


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
