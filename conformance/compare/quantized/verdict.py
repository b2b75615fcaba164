"""A quantizer's result as a finding: the law that it breaks, the cause, and its rule for scales."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from tensorproof.conformance.compare.quantized.causes import rounding_cause, scale_cause
from tensorproof.conformance.compare.quantized.laws import ERROR, Trial, finding_of
from tensorproof.conformance.compare.quantized.scale_rules import scale_rule
from tensorproof.conformance.compare.quantized.stored import relative_error
from tensorproof.conformance.core.results import Cause, Finding, Outcome
from tensorproof.reference.declares import HALVES, Declares
from tensorproof.reference.dtypes.blocks.terms import Array

SCALES = "scales"
# Feeding errors forward, or rounding at random, moves about a quarter of the codes.
_COMPENSATED_SHARE = 0.02
# In steps. Neither has a bias, and rounding that leaves codes beyond the limit has one of 0.125 or more.
_COMPENSATED_BIAS = 0.1
# A wrong layout has at least 1.7 times the error of the right one, even in the coarsest types.
_CLEARLY = 1.25
# In fewer weights, a reading may do better by chance.
_TELLING_WEIGHTS = 512


def judge_quantized(
    trial: Trial,
    trial_under: Callable[[Declares], Trial],
    declares: Declares,
    layout_cause: Callable[[Trial], Cause | None],
    names_rule: bool,
) -> Finding:
    """`trial_under` makes the trial under other declarations. `layout_cause` looks for a sound reading."""
    with np.errstate(all="ignore"):
        finding = finding_of(trial)
        if finding.outcome is Outcome.PASS:
            return finding.adding(scales=scale_rule(trial)) if names_rule else finding
        finding = finding.because(rounding_cause(trial) or layout_cause(trial) or scale_cause(trial))
        if not trial.far_codes.any():
            return finding.adding(scales=scale_rule(trial))
        return finding if finding.cause else finding.adding(note=_advice(trial, trial_under, declares))


def _advice(trial: Trial, trial_under: Callable[[Declares], Trial], declares: Declares) -> str:
    """A declaration under which the result is sound. That does not show it to be the cause."""
    for half in HALVES:
        if trial_under(replace(declares, compute=half)).is_sound:
            return f"the codes are within the rounding of {half}; if that is meant, declare compute={half!r}"
    stored = trial.stored
    misses = (stored.codes - stored.targets) / stored.steps
    bias = max(abs(misses.mean()), abs((misses * np.sign(stored.weights * stored.scale)).mean()))
    is_like_it = trial.far_codes.mean() > _COMPENSATED_SHARE and bias < _COMPENSATED_BIAS
    if is_like_it and replace(trial, compensates_error=True).is_sound:
        return "if the codes are chosen to make up for each other's errors, declare compensates_error=True"
    return ""


def is_better(weights: Array, values: Array, others: Array) -> bool:
    """Whether the values of another reading are clearly nearer to these weights. It is a quick first test."""
    return bool(relative_error(weights, others) < np.fmin(relative_error(weights, values) / _CLEARLY, 1))


def is_layout(trial: Trial, other: Trial) -> bool:
    """Whether another reading of the result explains it."""
    is_nearer = not other.stored.error * _CLEARLY >= trial.stored.error
    return is_nearer and int(other.judged.sum()) >= _TELLING_WEIGHTS and other.is_sound


def quality_notes(basics: Iterable[tuple[str, Finding]]) -> Iterable[str]:
    """Lines for the summary, from the finding on each dtype or scheme."""
    measured = {name: finding for name, finding in basics if ERROR in finding.measurements}
    if measured:
        errors = (f"{name}={finding.measurements[ERROR]:.1%}" for name, finding in measured.items())
        yield f"relative RMS error: {' '.join(errors)}"
    by_rule: dict[str, list[str]] = {}
    for name, finding in measured.items():
        if SCALES in finding.evidence:
            by_rule.setdefault(finding.evidence[SCALES], []).append(name)
    yield from (f"scale rule of {' '.join(names)}: {rule}" for rule, names in by_rule.items())
