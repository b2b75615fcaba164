"""Measurements of single round trips. A poor figure is advisory, and says what it means for training."""

import math
from collections.abc import Callable

import numpy as np

from tensorproof.conformance.core.results import Finding, Outcome
from tensorproof.conformance.suites.base.stops import Stop
from tensorproof.conformance.suites.codecs import tasks
from tensorproof.conformance.suites.codecs.domain import ROUNDING
from tensorproof.conformance.suites.codecs.hosted import unsupported
from tensorproof.conformance.suites.codecs.probe import USUAL_LENGTH, Probe
from tensorproof.conformance.suites.codecs.tasks import Footprint, differing
from tensorproof.conformance.suites.codecs.trial import shown
from tensorproof.conformance.suites.codecs.value_laws import number
from tensorproof.generators.codecs.distributions import SIGNED, SQUARED
from tensorproof.reference.codecs.states import Values
from tensorproof.reference.dtypes.blocks.terms import Array
from tensorproof.reference.text import counted

SAMPLE = 2**18
_TRIPS = 100
_POWERS = range(-60, 61)
# About twice the relative RMS error of mainstream codecs on normal values, by bits an element.
_ERROR_LIMITS = {16: 0.005, 8: 0.06, 0: 0.3}


def measured(headline: str, poor: object, meaning: str, **figures: float) -> Finding:
    """Figures that are not finite are left out, as JSON has none."""
    finite = {name: float(value) for name, value in figures.items() if math.isfinite(value)}
    finding = Finding(Outcome.ADVISORY if poor else Outcome.PASS, headline, measurements=finite)
    return finding.adding(meaning=meaning if poor else "")


def limit_for(bits: float | None, limits: dict[int, float]) -> float:
    return next(limit for least, limit in limits.items() if (bits or 0) >= least)


def pins_of(probe: Probe, length: int) -> Array:
    """The first element of each block, which holds the scale still. Single values have no scale to hold."""
    block = probe.claims.block or length
    return np.array((np.arange(length) % block == 0) & (block > 1))


def bits_per_element(probe: Probe, values: Values) -> float | None:
    """As measured, without shared tables, or else as the codec reports."""
    found: Footprint = probe.call(tasks.measure, values)
    size = found.array_bytes(without=probe.tables) + found.scalar_bytes if found.arrays else found.reported
    return None if size is None else 8 * size / values.size


def zero(probe: Probe) -> Finding:
    values = _typical(probe, USUAL_LENGTH)
    values[1::2] = 0
    largest = probe.domain.reach(values) if probe.claims.block != 1 else np.abs(values).max()
    with np.errstate(all="ignore"):
        share = np.max((np.abs(probe.trip(values)) / np.where(largest > 0, largest, 1))[1::2], initial=0)
    headline = f"a zero becomes {share:.4g} of its block's largest value" if share else "zeros stay zero"
    return measured(
        headline, share, "moments without a gradient are not zero, so their steps are off", zero=share
    )


def idempotence(probe: Probe) -> Finding:
    once = probe.trip(_typical(probe, SAMPLE))
    twice = probe.trip(once)
    share = differing(once, twice).size / once.size
    change = np.abs(twice - once).max() / (np.abs(once).max() or 1)
    headline = f"a second round trip changes {share:.1%} of the values, by up to {change:.2g} of the largest"
    meaning = "a state moves each time it is stored, even without a gradient"
    return measured(headline, not change <= ROUNDING, meaning, changed=share, largest_change=change)


def extreme(probe: Probe) -> Finding:
    values = probe.ordinary(probe.length_near(probe.span)) / np.float32(2)
    start = values[0] = 2 * values[-1] * (-1 if probe.claims.signed else 1)
    for _ in range(_TRIPS):
        values = probe.trip(values)
    left = values[0] / start
    headline = f"a block's extreme of {number(start)} is {values[0]:.3g} after {_TRIPS} round trips"
    meaning = "the largest moments of a block decay by being stored, on top of the decay that beta gives"
    return measured(headline, not abs(left - 1) <= 0.01, meaning, extreme_left=left)


def symmetry(probe: Probe) -> Finding:
    values = _typical(probe, USUAL_LENGTH)
    share = differing(-probe.trip(values), probe.trip(-values)).size / values.size
    headline = f"{share:.2%} of the values decode differently when all are negated"
    return measured(headline, share, "steps are biased in one direction", asymmetric=share)


def non_finite(special: float) -> Callable[[Probe], Finding]:
    """NaN may take its block with it, as it does the run. Infinity may be a passing overflow."""
    name = "NaN" if math.isnan(special) else "infinity"

    def judge(probe: Probe) -> Finding:
        values = probe.resized(np.array([special, min(probe.domain.largest, 1)], np.float32), probe.handles)
        try:
            decoded = probe.trip(values)
        except Stop as stop:
            if stop.at not in ("encode", "decode"):
                raise
            return measured(f"{name} is refused", False, "", hidden=0, spoiled=0)
        hidden, spoiled = bool(np.isfinite(decoded[0])), int(np.count_nonzero(~np.isfinite(decoded[1:])))
        headline = f"{name} decodes to {number(decoded[0])}"
        headline += f", and takes {counted(spoiled, 'other value')} with it" if spoiled else ""
        meaning = (
            "a run that has diverged looks healthy" if hidden else "one overflow destroys its neighbours"
        )
        poor = hidden or (spoiled and name != "NaN")
        finding = measured(headline, poor, meaning, hidden=hidden, spoiled=spoiled)
        return shown(finding, values) if poor else finding

    return judge


def scaling(probe: Probe) -> Finding:
    values, domain = probe.ordinary(probe.length_near(probe.span)), probe.domain.for_measuring()
    values = np.copysign(np.maximum(np.abs(values), values[-1] / 16), values)
    top, base = float(values[-1]), probe.trip(values)
    powers = [it for it in _POWERS if domain.floor <= top / 16 * 2.0**it and top * 2.0**it <= domain.largest]
    if not powers:
        raise unsupported("the codec's range is too narrow to scale in")
    broken = [it for it in powers if differing(np.ldexp(base, it), probe.trip(np.ldexp(values, it))).size]
    headline = (
        f"scaling by 2^{powers[0]} to 2^{powers[-1]} changes the result for {len(broken)} of the powers"
    )
    headline += f", the mildest being 2^{min(broken, key=abs)}" if broken else ""
    meaning = "the result depends on the size of the gradients, and so on loss scaling"
    return measured(headline, broken, meaning, scale_dependent=len(broken) / len(powers))


def underflow(probe: Probe) -> Finding:
    """The probe is that of the second moment."""
    shares = {}
    for name in ("squared_normal", "squared_log_normal"):
        values = _sample(probe, name, SAMPLE)
        shares[f"zeroed_{name}"] = float(np.mean(probe.trip(values)[values > 0] == 0))
    headline = (
        "positive second moments decode to zero: {:.2%} of squared normal ones, {:.2%} of squared log-normal"
    )
    meaning = "only eps is left to divide by; codec.quality.spike shows the effect"
    return measured(headline.format(*shares.values()), any(shares.values()), meaning, **shares)


def error(probe: Probe) -> Finding:
    errors = {}
    for name in [*(SIGNED if probe.claims.signed else ()), "squared_normal", "squared_uniform"]:
        values = _sample(probe, name, SAMPLE).astype(np.float64)
        difference = probe.trip(values.astype(np.float32)) - values
        errors[name] = float(np.sqrt(np.sum(difference**2) / np.sum(values**2)))
    usual, bits = next(iter(errors.values())), bits_per_element(probe, _typical(probe, SAMPLE))
    headline = "relative RMS error: " + ", ".join(
        f"{name.replace('_', ' ')} {it:.2%}" for name, it in errors.items()
    )
    figures = {"relative_rms_error": usual} | {f"error_{name}": it for name, it in errors.items()}
    if bits is not None:
        headline, figures = f"{headline}; {bits:.2f} bits an element", figures | {"bits_per_element": bits}
    is_noisy = not usual <= limit_for(bits, _ERROR_LIMITS)
    meaning = (
        "other codecs of this size add half the noise or less" if is_noisy else "float32 would be smaller"
    )
    return measured(headline, is_noisy or (bits or 0) > 33, meaning, **figures)


def _sample(probe: Probe, distribution: str, count: int) -> Values:
    return probe.domain.for_measuring().fit((SIGNED | SQUARED)[distribution](probe.length_near(count)))


def _typical(probe: Probe, count: int) -> Values:
    return _sample(probe, "normal" if probe.claims.signed else "squared_normal", count)
