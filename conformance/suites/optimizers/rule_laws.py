"""The laws that hold an optimizer to its update rule."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from tensorproof.conformance.core.results import PASSED, Finding, Outcome
from tensorproof.conformance.suites.optimizers import causes
from tensorproof.conformance.suites.optimizers.causes import Sibling
from tensorproof.conformance.suites.optimizers.misses import Miss, beyond, earliest
from tensorproof.conformance.suites.optimizers.model import (
    NARROW_SLACK,
    Idle,
    courses,
    limits,
    readings,
    rounding_of,
)
from tensorproof.conformance.suites.optimizers.probe import Probe
from tensorproof.conformance.suites.optimizers.traces import Trace
from tensorproof.generators.optimizers.runs import Run, Setup
from tensorproof.reference.optimizers.rules import STEPS, Step

# A share of the way. torchao's 4-bit state ends within 0.17, and a Lion that loses a sign 0.6 away.
_ROUGH_SLACK = 0.45
# Random rounding may send so many elements further.
_ROUGH_OUTLIERS = 0.01
# Trying every sibling on a larger run would take seconds.
_MOST_EXPLAINED = 2**20


def has_narrow_floats(trace: Trace) -> bool:
    """Scalars count only where they are the whole state. Elsewhere a 16-bit one may be the count of steps."""
    return not {"bfloat16", "float16"}.isdisjoint(trace.footprint or trace.scalar_dtypes)


def miss_of(
    run: Run, trace: Trace, step: Step, settings: dict[str, Any], slack: float, idle: Idle | None = None
) -> Miss | None:
    pairs = enumerate(zip(trace.values, courses(run, step, settings, idle), strict=True))
    return earliest([beyond(index, got, it.values, limits(run, it, slack)) for index, (got, it) in pairs])


def judge_by_rule(setup: Setup, run: Run, trace: Trace, suspects: Sequence[Sibling] | None = None) -> Finding:
    """`suspects` take the place of the rule's usual siblings."""
    assert setup.rule
    step, possible = STEPS[setup.rule], list(readings(setup, run))
    slack = NARROW_SLACK if has_narrow_floats(trace) or run.dtype != "F32" else 0

    def fits(step: Step, slack: float) -> bool:
        return not all(miss_of(run, trace, step, settings, slack) for settings in possible)

    if fits(step, 0 if run.dtype == "F32" else slack):
        return PASSED
    if slack and fits(step, slack):
        return Finding(
            Outcome.ADVISORY, f"its state has 16-bit floats, so it is right only within {slack:.0%}"
        )
    is_decoupled = setup.rule in ("adamw", "lion")
    if is_decoupled and fits(causes.with_late_decay(setup.rule), slack):
        return Finding(Outcome.ADVISORY, "the decay follows the move, and so shrinks that too")
    miss = miss_of(run, trace, step, possible[0], slack)
    assert miss
    finding = miss.finding(run, f"differ from {setup.rule} in float64")
    if guessed := possible[0].keys() - {*setup.kept, *run.settings}:
        note = f"it neither takes nor shows {' and '.join(sorted(guessed))}, and no common value fits"
        return finding.adding(note=note)
    if sum(values.size for values in trace.values) > _MOST_EXPLAINED:
        return finding
    siblings = causes.siblings(setup.rule, possible[0]) if suspects is None else suspects
    fitting = [cause for cause, sibling in siblings if fits(sibling, slack)]
    return finding.because(fitting[0] if len(fitting) == 1 else None)


def judge_trace(probe: Probe, run: Run, trace: Trace, suspects: Sequence[Sibling] | None = None) -> Finding:
    """A state that is rounded at random may lose a code now and then, even in a lossless run."""
    finding = judge_by_rule(probe.setup, run, trace, suspects)
    if not finding.outcome.fails() or finding.cause or not probe.noise(run.dtype).typical:
        return finding
    step, possible = STEPS[str(probe.rule)], readings(probe.setup, run)
    if all(miss_of(run, trace, step, settings, NARROW_SLACK) for settings in possible):
        return finding
    return Finding(Outcome.ADVISORY, f"it rounds at random, so it is right only within {NARROW_SLACK:.0%}")


def follows(probe: Probe, run: Run) -> Finding:
    return judge_trace(probe, run, probe.play(run))


def long(probe: Probe, run: Run) -> Finding:
    trace = probe.play(run)
    if has_narrow_floats(trace):
        return Finding(Outcome.UNSUPPORTED, "moments in 16-bit floats stall in so long a run")
    return judge_trace(probe, run, trace)


def _further(name: str, probe: Probe, run: Run) -> Finding:
    """Some libraries have the setting in their signature only to be called as torch is."""
    kept = probe.setup.kept
    if name == "dampening" and isinstance(kept.get(name), bool):
        return Finding(Outcome.UNSUPPORTED, "its dampening is a switch, and not torch's number")
    trace = probe.play(run)
    finding = judge_trace(probe, run, trace)
    without = replace(run, settings=probe.setup.settings())
    if finding.outcome.fails() and name not in kept and judge_trace(probe, without, trace).outcome.works:
        return Finding(Outcome.ADVISORY, f"the constructor takes {name}, but neither keeps nor uses it")
    return finding


nesterov = partial(_further, "nesterov")
dampening = partial(_further, "dampening")


def signs(probe: Probe, run: Run) -> Finding:
    assert probe.rule
    (got,), misses = probe.play(run).values, []
    for settings in readings(probe.setup, run):
        (course,) = courses(run, STEPS[probe.rule], settings)
        miss = beyond(0, got, course.values, _ROUGH_SLACK * course.way[-1] + rounding_of(run, course.values))
        if not miss or (miss.is_off.any(axis=0).mean() <= _ROUGH_OUTLIERS and np.isfinite(got).all()):
            return PASSED
        misses.append(miss)
    return misses[0].finding(run, f"end nowhere near {probe.rule} in float64")
