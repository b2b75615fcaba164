"""The laws that need no rule. Most compare an optimizer with itself on a twin run."""

from dataclasses import replace
from itertools import product

import numpy as np

from tensorproof.conformance.core.results import PASSED, Cause, Finding, Outcome, worst
from tensorproof.conformance.suites.optimizers import causes
from tensorproof.conformance.suites.optimizers.misses import (
    Miss,
    beyond,
    described,
    earliest,
    unequal,
    unlike_twin,
)
from tensorproof.conformance.suites.optimizers.model import LIMIT, NARROW_SLACK, readings, rounding_of
from tensorproof.conformance.suites.optimizers.probe import Probe, rms
from tensorproof.conformance.suites.optimizers.rule_laws import has_narrow_floats, judge_trace, miss_of
from tensorproof.conformance.suites.optimizers.traces import Trace
from tensorproof.generators.optimizers.gradients import RUN
from tensorproof.generators.optimizers.runs import Run, Values
from tensorproof.reference.dtypes.plain import roundoff
from tensorproof.reference.optimizers.rules import STEPS

# One step of float32's 0.01 is a little under float64's.
_WHOLE_RATE = 0.999
# Adafactor's move in BF16 is 0.7 of its length from that in F32, where half the gradients are small.
_ALIKE = 0.85
# In gaps between values. Cutting off the low bits gives 0.5.
_BIAS = 0.3
# The mean of so many roundings is known within 0.03 of a gap.
_LEAST_AVERAGED = 256
_STEP_OF_NAN = 2
# The cosine between the move and downhill. By chance it is about 0.01, and a step of rank 1 has over 0.1.
_DOWNHILL = 0.05


def advisory(finding: Finding, note: str = "") -> Finding:
    return replace(finding, outcome=Outcome.ADVISORY).adding(note=note)


def basic(probe: Probe, run: Run) -> Finding:
    return judge_descent(run, probe.play(run).values[0])


def judge_descent(run: Run, values: Values) -> Finding:
    """For a run of one parameter whose gradients keep their signs."""
    gradient = run.parameters[0].gradients[0]
    assert gradient is not None
    moved = (values != values[0]).any(axis=0)
    if count := int((~np.isfinite(values)).any(axis=0).sum()):
        headline, symptom = f"{count:,} of {moved.size:,} elements stop being finite", "not-finite"
    elif not moved.all():
        headline, symptom = f"{int((~moved).sum()):,} of {moved.size:,} elements never move", "no-move"
    elif np.mean((move := values[-1] - values[0]) * gradient) >= -_DOWNHILL * rms(move) * rms(gradient):
        headline, symptom = "the steps do not go down the gradient", "uphill"
    else:
        return PASSED
    where = f"element {np.argwhere(~moved)[0].tolist()}" if symptom == "no-move" else ""
    return Finding(Outcome.WRONG_VALUE, headline, symptom=symptom).adding(first=where, given=described(run))


def repeatable(probe: Probe, run: Run) -> Finding:
    first, second = probe.play(run), probe.play(run)
    if not (miss := unequal(second.values, first.values)):
        return PASSED
    finding = miss.finding(run, "differ from a first run's")
    may_round = run.dtype != "F32" or not first.footprint.keys() <= {"float32", "float64"}
    if may_round and probe.rounds_at_random(run.dtype) and not _unlike(probe, run, second, first):
        return advisory(finding, "it rounds at random, by a generator that torch.manual_seed does not reach")
    return finding


def gradient(probe: Probe, run: Run) -> Finding:
    trace = probe.play(run)
    if not trace.changed_gradient:
        return PASSED
    step, index, found = trace.changed_gradient
    given, before = np.asarray(run.parameters[index].gradients[step]), trace.values[index][step]
    if np.isnan(found).all():
        headline = f"step {step + 1} drops the gradient, or fills it with NaN"
    else:
        headline = f"step {step + 1} changes {int((found != given).sum()):,} of {given.size:,} gradients"
    finding = Finding(Outcome.WRONG_VALUE, headline, symptom="gradient").adding(given=described(run, index))
    if run.dtype != "F32":
        return advisory(finding, "compensated summation may use a 16-bit gradient as its buffer")
    decay = run.settings.get("weight_decay", probe.setup.kept.get("weight_decay", 0))
    if np.allclose(found, given + np.float32(decay) * before, rtol=1e-6, atol=1e-7):
        return advisory(finding, "it adds the decay to the gradient in place, as some libraries do")
    return finding


def no_gradient(probe: Probe, run: Run) -> Finding:
    misses = []
    for index, (plan, got) in enumerate(zip(run.parameters, probe.play(run).values, strict=True)):
        is_idle = np.array([False, *(it is None for it in plan.gradients)]).reshape(-1, 1, 1)
        misses.append(beyond(index, got, np.where(is_idle, np.roll(got, 1, axis=0), got), 0))
    miss = earliest(misses)
    return miss.finding(run, "move although grad is None") if miss else PASSED


def pause(probe: Probe, run: Run, alone: Run) -> Finding:
    trace, (steady,) = probe.play(run), probe.play(alone).values
    if miss := unlike_twin(probe, run, 2, trace.values[2], trace.values[0]):
        return miss.finding(run, "change when an earlier parameter has no gradient", symptom="after-idle")
    steps_taken = np.cumsum([0, *(it is not None for it in run.parameters[1].gradients)])
    if not (miss := unlike_twin(probe, run, 1, trace.values[1], steady[steps_taken])):
        return PASSED
    finding = miss.finding(run, "differ from a run without the idle steps")
    if not probe.rule:
        return advisory(finding, "this may be one count of steps for a whole group; a rule would tell")
    slack = NARROW_SLACK * has_narrow_floats(trace)
    tries = product(readings(probe.setup, run), (causes.counting_on, causes.counting_on_corrected))
    misses = (miss_of(run, trace, STEPS[probe.rule], settings, slack, idle) for settings, idle in tries)
    if probe.rule not in ("adam", "adamw") or all(misses):
        return finding
    cause = Cause("count-by-group", "its count of steps goes on while a parameter has no gradient")
    return advisory(finding.because(cause))


def unused(probe: Probe, run: Run) -> Finding:
    moves, misses = [], []
    for index, (plan, got) in enumerate(zip(run.parameters, probe.play(run).values, strict=True)):
        idle = np.where(plan.gradients[0] == 0, got, np.float32(0))
        moves.append(float(np.nan_to_num(np.abs(idle), nan=np.inf, posinf=np.inf).max()) / run.settings["lr"])
        misses.append(beyond(index, idle, 0, 0))
    largest = max(moves)
    if not (miss := misses[moves.index(largest)]):
        return replace(PASSED, measurements={"drift_unused": 0})
    finding = miss.finding(run, "move without ever having had a gradient", symptom="unused")
    finding = replace(finding, measurements={"drift_unused": largest} if np.isfinite(largest) else {})
    return finding if largest >= _WHOLE_RATE else advisory(finding)


def each_alone(probe: Probe, run: Run, *alone: Run) -> Finding:
    """A twin of fewer steps stands for the run's last ones."""
    for index, (got, twin) in enumerate(zip(probe.play(run).values, alone, strict=True)):
        (want,) = probe.play(twin).values
        want = np.concatenate([np.repeat(want[:1], len(got) - len(want), axis=0), want])
        if miss := unlike_twin(probe, run, index, got, want):
            return miss.finding(
                run, "differ from an optimizer that has only this parameter, and its settings"
            )
    return PASSED


def optimizers(probe: Probe, *runs: Run) -> Finding:
    for run, trace in zip(runs, probe.call("play", *runs), strict=True):
        if miss := _unlike(probe, run, trace, probe.play(run)):
            return miss.finding(run, "change when a second optimizer takes turns with this one")
    return PASSED


def nan(probe: Probe, run: Run, clean: Run) -> Finding:
    got, want = probe.play(run).values, probe.play(clean).values
    is_skipped = all(np.array_equal(it[_STEP_OF_NAN], it[_STEP_OF_NAN + 1]) for it in got)
    if is_skipped and all(np.isfinite(it).all() for it in got):
        return Finding(Outcome.PASS, "it skips the step")
    if miss := earliest([unlike_twin(probe, run, index, got[index], want[index]) for index in (0, 2)]):
        return miss.finding(run, "change with a NaN in another parameter's gradient", symptom="nan")
    is_far = (np.arange(got[1][0].size) >= RUN).reshape(got[1][0].shape)
    spoiled = is_far & ~np.isfinite(got[1])
    # Other rules may rightly take a norm of the whole tensor.
    if probe.rule and spoiled.any():
        return Miss(1, got[1], want[1], spoiled).finding(
            run, "far from a NaN gradient are lost", symptom="nan"
        )
    return PASSED


def scheduler(probe: Probe, halved: Run, at_half: Run, at_whole: Run, scheduled: Run) -> Finding:
    got, half, whole = map(probe.play, (halved, at_half, at_whole))
    # Much noise may hide the difference in each element, but not that of the whole move.
    half_move, whole_move = (rms(it.values[0][-1] - it.values[0][0]) for it in (half, whole))
    if whole_move < 2**0.5 * half_move and not _unlike(probe, at_half, half, whole):
        headline = f"lr={at_half.settings['lr']} and lr={at_whole.settings['lr']} give the same steps"
        return Finding(Outcome.WRONG_VALUE, headline, symptom="rate").adding(given=described(at_half))
    if miss := _unlike(probe, halved, got, half):
        finding = miss.finding(halved, "differ from an optimizer that is built with the scheduler's rate")
        is_cached = not _unlike(probe, halved, got, whole)
        cause = Cause("rate-cached", "it keeps the constructor's rate") if is_cached else None
        return finding.because(cause).adding(rates="lr is halved before the first step")
    if probe.rule and not probe.finding_of("lossless.decay").outcome.works:
        scheduled = replace(scheduled, settings=probe.setup.settings())
    trace, rates = probe.play(scheduled), f"lr times {', '.join(map(str, scheduled.rates))}"
    if probe.rule:
        suspects = list(causes.at_first_rate(probe.rule, scheduled.settings["lr"]))
        finding = judge_trace(probe, scheduled, trace, suspects)
        return finding.adding(rates=rates * finding.outcome.fails())
    # Without a rule there is only the twin whose rate never changes after the first step.
    constant = probe.play(replace(scheduled, rates=[scheduled.rates[0]] * scheduled.steps))
    if not unequal(trace.values, constant.values):
        headline = "a rate that changes after the first step has no effect"
        return Finding(Outcome.ADVISORY, headline).adding(rates=rates, note="some rules, as Rprop, mean that")
    return PASSED


def size(probe: Probe, run: Run, usual: Run | None = None) -> Finding:
    trace = probe.play(run)
    if not usual:
        return judge_trace(probe, run, trace, suspects=())
    # All elements have the same inputs. If they move alike in the usual shape, they must in any.
    (twin,) = probe.play(usual).values
    is_even = np.ptp(twin[-1]) <= LIMIT * rms(twin[-1] - twin[0])
    for index, got in enumerate(trace.values):
        if not got.size:
            continue
        if (stuck := (got == got[0]).all(axis=0) | ~np.isfinite(got[-1])).any():
            headline = f"{int(stuck.sum()):,} of {stuck.size:,} elements never move, or stop being finite"
            return Finding(Outcome.WRONG_VALUE, headline, symptom="no-move").adding(
                given=described(run, index)
            )
        middle = np.median(got.reshape(len(got), -1), axis=1).reshape(-1, *[1] * (got.ndim - 1))
        limit = NARROW_SLACK * np.abs(middle - middle[0]).max() + rounding_of(run, middle)
        if is_even and (miss := beyond(index, got, middle, limit)):
            return miss.finding(run, "differ from others with the same inputs")
    return PASSED


def layout(probe: Probe, run: Run, dense: Run) -> Finding:
    trace = probe.play(run)
    if miss := _unlike(probe, run, trace, probe.play(dense)):
        return miss.finding(run, "differ from a run on dense tensors").because(
            _memory_order(probe, run, trace)
        )
    if trace.is_detached and run.parameters[0].layout in ("offset", "padded rows"):
        return Finding(Outcome.ADVISORY, "it updates a copy, so the tensor of which this was a view stays")
    return PASSED


def _memory_order(probe: Probe, run: Run, trace: Trace) -> Cause | None:
    """Try the dense run in which each element has the gradient that lies at its place in memory."""
    (plan,) = run.parameters
    if {plan.layout, plan.gradient_layout} != {"dense", "transposed"}:
        return None
    given = map(np.asarray, plan.gradients)
    if plan.layout == "dense":
        paired = [it.T.reshape(plan.shape) for it in given]
    else:
        paired = [it.reshape(plan.shape[::-1]).T for it in given]
    twin = replace(run, parameters=[replace(plan, gradients=paired, layout="dense", gradient_layout="dense")])
    if _unlike(probe, twin, trace, probe.play(twin)):
        return None
    return Cause("memory-order", "parameter and gradient are paired by their order in memory, not by index")


def bf16(probe: Probe, *runs: Run) -> Finding:
    """Each run in BF16 is followed by its twin in F32."""
    if probe.setup.dtype == "BF16":
        return Finding(Outcome.PASS, "all its cases have BF16 parameters")
    findings = []
    for narrow, wide in zip(runs[::2], runs[1::2], strict=True):
        (got,), (want,) = probe.play(narrow).values, probe.play(wide).values
        way = np.cumsum(np.abs(np.diff(want, axis=0, prepend=want[:1])), axis=0)
        limit = NARROW_SLACK * (way + rms(way[-1])) + rounding_of(narrow, want)
        if not (miss := beyond(0, got, want, limit)):
            findings.append(_judge_bias(narrow, want[0], got[1], want[1]) if narrow.steps == 1 else PASSED)
            continue
        finding = miss.finding(narrow, "differ from a run in F32 by more than rounding")
        if not probe.rule and _is_alike(got[-1] - got[0], want[-1] - want[0]):
            finding = advisory(finding, "some rules mean that, as Adafactor does, whose eps is the dtype's")
        findings.append(finding)
    return worst(findings)


def _judge_bias(run: Run, start: Values, got: Values, want: Values) -> Finding:
    """Rounding to the nearest value has no bias after one step, and nor has rounding at random.

    Steps of one size are all rounded alike, so those that go inward and outward count equally.
    """
    exponents = np.frexp(want)[1]
    errors = (np.abs(got) - np.abs(want)) / np.ldexp(roundoff(run.dtype), exponents)
    keeps_gap = (exponents == np.frexp(start)[1]) & (start * want > 0) & (np.abs(start) > rms(start) / 2)
    groups = [errors[keeps_gap & (sign * (np.abs(want) - np.abs(start)) > 0)] for sign in (1, -1)]
    if min(map(len, groups)) < _LEAST_AVERAGED:
        return PASSED
    bias = float(np.mean([group.mean() for group in groups]))
    if abs(bias) <= _BIAS:
        return PASSED
    way = "toward" if bias < 0 else "away from"
    headline = f"one step leaves the weights {abs(bias):.2f} of a BF16 gap {way} zero, on average"
    return Finding(Outcome.WRONG_VALUE, headline, symptom="bias").adding(given=described(run))


def _is_alike(move: Values, twin: Values) -> bool:
    """Whether they differ by less than the twin differs from no move at all, with some room."""
    return rms(move - twin) < _ALIKE * rms(twin)


def _unlike(probe: Probe, run: Run, trace: Trace, twin: Trace) -> Miss | None:
    pairs = enumerate(zip(trace.values, twin.values, strict=True))
    return earliest([unlike_twin(probe, run, index, got, want) for index, (got, want) in pairs])
