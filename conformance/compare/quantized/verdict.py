"""A quantizer's result as a finding: the law that it breaks, the cause, and its rule for scales."""

from collections.abc import Callable, Iterable

import numpy as np

from tensorproof.conformance.compare.causes import undeclared
from tensorproof.conformance.compare.quantized.causes import arithmetic_cause
from tensorproof.conformance.compare.quantized.laws import ERROR, Trial, finding_of
from tensorproof.conformance.compare.quantized.scale_rules import scale_rule
from tensorproof.conformance.core.results import Cause, Finding, Outcome
from tensorproof.reference.declares import HALVES, Declares

SCALES = "scales"
# Feeding errors forward, or rounding at random, moves about a quarter of the codes.
_COMPENSATED_SHARE = 0.02
_COMPENSATING = "if the codes are chosen to make up for each other's errors, declare compensates_error=True"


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
        if cause := layout_cause(trial):
            return finding.because(cause)
        cause = arithmetic_cause(trial) or _half_arithmetic(trial_under, declares)
        may_compensate = (
            trial.far_codes.mean() > _COMPENSATED_SHARE
            and not trial.is_too_coarse
            and not trial.spoiled.any()
        )
        return finding.because(cause).adding(
            scales="" if trial.far_codes.any() else scale_rule(trial),
            note=_COMPENSATING if may_compensate and not cause else "",
        )


def _half_arithmetic(trial_under: Callable[[Declares], Trial], declares: Declares) -> Cause | None:
    candidates = tuple(
        candidate
        for candidate in (f'compute="{half}"' for half in HALVES)
        if trial_under(undeclared.declaring(declares, candidate)).is_sound
    )
    if not candidates:
        return None
    cause = undeclared.half_arithmetic(candidates[0])
    return Cause(cause.id, cause.text, candidates)


def is_layout(trial: Trial, other: Trial) -> bool:
    """Whether another reading of the result explains it. Without the law of codes, the error must tell."""
    if trial.stored.levels is None or trial.compensates_error:
        return other.is_sound and other.stored.error < trial.stored.error / 2
    return other.is_sound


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
