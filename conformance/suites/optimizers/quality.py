"""The measurements, in all of which lower is better, and their table in the summary."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from math import isfinite, prod

import numpy as np

from tensorproof.conformance.core.columns import aligned
from tensorproof.conformance.core.figures import three_digits
from tensorproof.conformance.core.results import Finding, Outcome
from tensorproof.conformance.suites.optimizers.model import courses, readings
from tensorproof.conformance.suites.optimizers.probe import Probe, rms
from tensorproof.conformance.suites.optimizers.traces import Refused
from tensorproof.generators.optimizers.cases import OptimizerCase
from tensorproof.generators.optimizers.runs import Run
from tensorproof.reference.optimizers.rules import STEPS

_KINDS = ("", "_mixed", "_sparse")
# So many times the largest step in float64, as for a codec's spike.
_POOR_STEP = 10
# The move is then wrong by half its length.
_POOR_DRIFT = 0.5
# Below this, figures differ between processors by the rounding of float32.
_DECIMALS = 4
# What is not finite is reported as this, so that a comparison of two reports still sees it.
_DIVERGED = 1e30
_COLUMNS = {
    "bytes": "state_bytes",
    "ragged": "state_bytes_ragged",
    "step": "largest_step",
    "mixed": "largest_step_mixed",
    "sparse": "largest_step_sparse",
    "drift": "drift",
    "BF16": "drift_bf16",
    "unused": "drift_unused",
}


def size(probe: Probe, usual: Run, ragged: Run, in_bf16: Run) -> Finding:
    def bytes_each(run: Run) -> float:
        trace = probe.play(run)
        return trace.state_bytes / prod(run.parameters[0].shape)

    figures = {"state_bytes": bytes_each(usual)}
    for key, run in (("state_bytes_ragged", ragged), ("state_bytes_bf16", in_bf16)):
        with suppress(Refused):
            figures[key] = bytes_each(run)
    return _measured(figures, f"{figures['state_bytes']:.2f} bytes of state for each element", is_poor=False)


def step(probe: Probe, run: Run) -> Finding:
    def largest(values: np.ndarray) -> float:
        return _or_diverged(np.abs(np.diff(values, axis=0)).max() / run.settings["lr"])

    steps = [largest(values) for values in probe.play(run).values]
    is_poor = max(steps) == _DIVERGED
    if probe.rule:
        exact = courses(run, STEPS[probe.rule], next(readings(probe.setup, run)))
        is_poor = any(got > _POOR_STEP * largest(it.values) for got, it in zip(steps, exact, strict=True))
    figures = {f"largest_step{kind}": figure for kind, figure in zip(_KINDS, steps, strict=True)}
    return _measured(figures, f"the largest step is {three_digits(max(steps))} lr", is_poor)


def drift(probe: Probe, run: Run, small_steps: Run) -> Finding:
    drifts = _drifts(probe, run)
    figures = {f"drift{kind}": figure for kind, figure in zip(_KINDS, drifts, strict=True)}
    with suppress(Refused):
        (figures["drift_bf16"],) = _drifts(probe, small_steps, of_mean=True)
    worst = three_digits(round(max(drifts), _DECIMALS))
    name = f"drift{_KINDS[drifts.index(max(drifts))]}"
    headline = f"its distance from float64's end is {worst} times the whole move ({name})"
    return _measured(figures, headline, is_poor=max(drifts) > _POOR_DRIFT)


def _drifts(probe: Probe, run: Run, of_mean: bool = False) -> list[float]:
    """For each parameter, the distance from float64's end over the length of its move."""
    assert probe.rule
    ends = [values[-1].mean(dtype=np.float64) if of_mean else values[-1] for values in probe.play(run).values]

    def under(settings: dict[str, object]) -> list[float]:
        exact = [course.values for course in courses(run, STEPS[str(probe.rule)], settings)]
        return [
            _or_diverged(rms(end - it[-1]) / rms(it[-1] - it[0])) for end, it in zip(ends, exact, strict=True)
        ]

    return min(map(under, readings(probe.setup, run)))


def _or_diverged(figure: float) -> float:
    return min(float(figure), _DIVERGED) if isfinite(figure) else _DIVERGED


def _measured(figures: dict[str, float], headline: str, is_poor: bool) -> Finding:
    rounded = {key: round(figure, _DECIMALS) for key, figure in figures.items()}
    return Finding(Outcome.ADVISORY if is_poor else Outcome.PASS, headline, measurements=rounded)


def table(judged: Sequence[tuple[OptimizerCase, Finding]]) -> Iterator[str]:
    figures: dict[str, dict[str, float]] = {}
    for case, finding in judged:
        if finding.measurements:
            figures.setdefault(case.optimizer, {}).update(finding.measurements)
    rows = [[name, *(_cell(own.get(key)) for key in _COLUMNS.values())] for name, own in figures.items()]
    if rows:
        yield from aligned([["optimizer", *_COLUMNS], *rows], right_aligned=[False] + [True] * len(_COLUMNS))


def _cell(figure: float | None) -> str:
    if figure is None:
        return "-"
    return f"{figure:.1e}" if figure >= 1e6 else three_digits(figure)
