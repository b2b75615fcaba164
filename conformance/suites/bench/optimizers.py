"""The workload of an optimizer. A step reads the gradients, and reads and writes parameters and state."""

from dataclasses import replace
from math import prod

import numpy as np

from tensorproof.conformance.core.replies import FaultError
from tensorproof.conformance.core.results import PASSED, Finding
from tensorproof.conformance.subjects.subject import Subject
from tensorproof.conformance.suites.base.stops import Stop
from tensorproof.conformance.suites.bench.sites import Host
from tensorproof.conformance.suites.bench.workload import Prepared, Workload
from tensorproof.conformance.suites.optimizers import tasks
from tensorproof.conformance.suites.optimizers.laws import judge_descent
from tensorproof.conformance.suites.optimizers.rule_laws import judge_by_rule
from tensorproof.conformance.suites.optimizers.traces import Refused, Trace
from tensorproof.generators.bench.cases import OptimizerBench
from tensorproof.generators.bench.inputs import PARAMETER_SHAPE
from tensorproof.generators.optimizers.gradients import signed
from tensorproof.generators.optimizers.plans import run_of
from tensorproof.generators.optimizers.runs import Run, Setup


def stepping(subject: Subject, case: OptimizerBench, site: Host, parts: int) -> Workload:
    from tensorproof.conformance.suites.optimizers.hosted import Training

    hosted = tasks.host_of(subject, site.declares, case.optimizer)
    size = 4 * prod(PARAMETER_SHAPE)
    parts = site.parts(parts, read=2 * size, written=size)
    try:
        with hosted.borrowed_process(keeps_threads=True):
            setup = hosted.inspect("F32")
            run = run_of(setup, *[signed("bench", steps=1, shape=PARAMETER_SHAPE)] * parts)
            training = Training(hosted, run)
            training.step(0)
            trace = training.finish()
    except Refused as refused:
        raise FaultError(refused.refusal) from None
    except Stop as stop:
        return Workload(Prepared(stop.finding), call=lambda: None, size=0, copied=0)
    counted = 3 * parts * size + 2 * trace.state_bytes
    return Workload(Prepared(_judge(setup, run, trace)), training.optimizer.step, counted, counted // 2)


def _judge(setup: Setup, run: Run, trace: Trace) -> Finding:
    """The parameters have the same inputs, so a result that equals the first needs no more judging."""
    one = replace(run, parameters=run.parameters[:1])
    for index, values in enumerate(trace.values):
        if index and np.array_equal(values, trace.values[0]):
            continue
        with np.errstate(all="ignore"):
            own = replace(trace, values=[values])
            finding = judge_by_rule(setup, one, own) if setup.rule else judge_descent(one, values)
        if finding.outcome.fails():
            return finding.adding(where=f"in parameter {index + 1} of {len(trace.values)}")
    return PASSED
