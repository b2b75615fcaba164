"""What a codec does to training: the suite's side of `training`."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tensorproof.conformance.core.results import Finding, Outcome
from tensorproof.conformance.suites.codecs import training
from tensorproof.conformance.suites.codecs.probe import USUAL_LENGTH, Probe
from tensorproof.conformance.suites.codecs.quality import bits_per_element, limit_for, measured, pins_of
from tensorproof.conformance.suites.codecs.tasks import differing
from tensorproof.conformance.suites.codecs.trial import shown
from tensorproof.conformance.suites.codecs.value_laws import breach

# For hundreds of round trips, in the time limits of one.
_PATIENCE = 2
_AVERAGED = 1024
# Whether the scale is pinned, then the start, the target, beta and the steps.
_AVERAGES = {
    "rise": (True, 0.25, 0.5, 0.9, 100),
    "decay": (True, 0.5, 0.0, 0.999, 1000),
    "free_decay": (False, 1.0, 0.0, 0.999, 1000),
}
_STANDARD_GRADIENT = 3e-4
_GRADIENTS = [digit / 10**power for power in range(1, 9) for digit in (7, 5, 4, 3, 2, 1.5, 1)]
_SPIKE_LIMIT = 10
# About twice the drift of mainstream codecs under plain gradients, by bits an element.
_DRIFT_LIMITS = {16: 0.005, 8: 0.06, 0: 0.15}
_LOST = 0.5
# A run that takes no step at all has a drift of 1.
_DIVERGED = 1


def stall(probe: Probe, second: Probe) -> Finding:
    """Each beta goes with the codec of its moment."""
    figures: dict[str, float] = {}
    parts, shares = [], []
    for name, (pinned, start, target, beta, steps) in _AVERAGES.items():
        end = _average(probe if beta == training.BETAS[0] else second, pinned, start, target, beta, steps)
        exact = target + (start - target) * beta**steps
        shares.append((end - start) / (exact - start))
        figures |= {name: end, f"{name}_progress": shares[-1]}
        parts.append(f"{name.replace('_', ' ')} from {start:g} ends at {end:.3f} (float32: {exact:.3f})")
    meaning = "updates under half a step of the codec are lost, so a moment keeps a value that is long past"
    return measured("; ".join(parts), not all(0.5 <= it <= 1.25 for it in shares), meaning, **figures)


def spike(probe: Probe, second: Probe) -> Finding:
    length = _common_length(probe, second, USUAL_LENGTH)
    pins = pins_of(probe, length) | pins_of(second, length)
    gradient = np.ones(length, np.float32)
    gradient[~pins] = np.resize(_GRADIENTS, np.count_nonzero(~pins))
    updates = np.abs(_train(probe, second, training.second_update, gradient))
    largest = int(np.argmax(updates))
    standard = updates[gradient == np.float32(_STANDARD_GRADIENT)].max(initial=0)
    headline = (
        f"a gradient of {_STANDARD_GRADIENT:g} beside 1, then none, moves {_rates(standard)} learning rates; "
        f"the worst, {gradient[largest]:g}, moves {_rates(updates[largest])} (float32: 0.67)"
    )
    meaning = "the second moment became zero and the first did not, so one step can wreck a parameter"
    figures = {"spike": standard, "largest_spike": updates[largest], "worst_gradient": gradient[largest]}
    finding = measured(headline, not updates[largest] <= _SPIKE_LIMIT, meaning, **figures)
    return shown(finding, gradient) if finding.outcome is Outcome.ADVISORY else finding


def drift(probe: Probe, second: Probe) -> Finding:
    length = _common_length(probe, second, USUAL_LENGTH)
    runs = {name: _train(probe, second, training.drift, name, length) for name in training.SCENARIOS}
    drifts = {name: it if math.isfinite(it) else math.inf for name, (it, _) in runs.items()}
    limit = limit_for(bits_per_element(probe, probe.ordinary(length)), _DRIFT_LIMITS)
    poor = [name for name, it in drifts.items() if it > (limit if name == "plain" else _LOST)]
    parts = [f"{name} {_distance(it)}" for name, it in drifts.items()]
    return measured(
        f"drift from float32 after {training.STEPS} steps, by kind of gradient: {', '.join(parts)}",
        poor,
        f"under {' and '.join(poor)} gradients, Adam ends far from where it would in float32",
        **{f"drift_{name}": it for name, it in drifts.items()},
        diverged=sum(it > _DIVERGED for it in drifts.values()),
        loss_ratio=runs["plain"][1],
    )


def resume(probe: Probe, second: Probe) -> Finding:
    scale = min(probe.domain.largest, second.domain.largest, 1)
    pairs = _train(probe, second, training.resume, _common_length(probe, second, _AVERAGED), scale)
    for name, unbroken, resumed in pairs:
        if (places := differing(unbroken, resumed)).size:
            return breach(f"of {name} differ after resuming", places, unbroken, resumed, "is then")
    compared = "the moments" if len(pairs) == 2 else f"the moments and {len(pairs) - 2} further updates"
    return Finding(Outcome.PASS, f"{compared} are the same")


def _average(probe: Probe, pinned: bool, start: float, target: float, beta: float, steps: int) -> float:
    pins, top = pins_of(probe, probe.length_near(_AVERAGED)) & pinned, min(probe.domain.largest, 1)
    first, goal = (np.where(pins, top, it * top).astype(np.float32) for it in (start, target))
    ends = probe.call(training.average, first, goal, beta, steps, pins, patience=_PATIENCE)
    return float(np.mean(ends[~pins])) / top


def _train(probe: Probe, second: Probe, task: Callable[..., Any], *arguments: Any) -> Any:
    return probe.call(task, *arguments, partner=second.claims.name, patience=_PATIENCE)


def _common_length(probe: Probe, second: Probe, length: int) -> int:
    return probe.length_near(length, lambda it: probe.handles(it) and second.handles(it))


def _distance(drift: float) -> str:
    if math.isinf(drift):
        return "diverged"
    return f"diverged to {drift:.2g}" if drift > _DIVERGED else f"{drift:.2g}"


def _rates(update: float) -> str:
    return f"{update:,.0f}" if update >= 100 else f"{update:.2g}"
