"""The worker's side of a benchmark. Every clock is read here, so no pipe is inside a timing."""

import cProfile
import gc
import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from tensorproof.conformance.arrays.device import runtime_for
from tensorproof.conformance.core.results import Finding, Outcome
from tensorproof.conformance.subjects.subject import Subject
from tensorproof.conformance.suites.bench import codecs, decoders, files, optimizers, products
from tensorproof.conformance.suites.bench.disturbance import probe_seconds, seconds_queued
from tensorproof.conformance.suites.bench.plan import Plan, Samples
from tensorproof.conformance.suites.bench.served import Served
from tensorproof.conformance.suites.bench.sites import Device, Host, NoRoom
from tensorproof.conformance.suites.bench.workload import Call, Prepared, Workload, in_turn
from tensorproof.generators.bench.cases import (
    BenchCase,
    CodecBench,
    DecodeBench,
    FileBench,
    MatmulBench,
    OptimizerBench,
)
from tensorproof.reference.declares import Declares

# Caches fill and clocks rise in this share of --benchmark-max-time.
_WARM_UP = 0.1
# A dense product gets so many rounds, or more within this share of --benchmark-max-time.
_DENSE_ROUNDS, _DENSE_TIME = 3, 0.25


def prepare(subject: Subject, case: BenchCase, declares: Declares, plan: Plan, path: Path) -> Prepared:
    """Make the input and call the hook twice."""
    subject.held = None
    site = _site(subject, case, declares, plan)
    try:
        work = _workload(subject, case, site, plan.parts, path)
    except NoRoom as error:
        return Prepared(Finding(Outcome.SKIPPED, str(error)))
    if objection := site.objection():
        # A wrong result is still a fault.
        finding = work.first.finding
        return replace(work.first, finding=finding if finding.outcome.fails() else objection)
    subject.held = (work, site)
    start = time.monotonic()
    _once(work, site)
    return replace(work.first, seconds=time.monotonic() - start)


def measure(subject: Subject, plan: Plan) -> Samples:
    """Time what was prepared. A copy follows each round, so that both meet the same machine."""
    (work, site), subject.held = subject.held, None
    _reset(work)
    samples = Samples(work.size, site.peaks(work.call), flops=work.flops)
    copy = in_turn([site.copier(work.copied) for _ in range(work.turns)])
    samples.iterations = _warm_up(work, site, plan, copy)
    deadline = time.monotonic() + plan.max_time
    with _collector(off=plan.disable_gc):
        while len(samples.rounds) < max(plan.min_rounds, 1) or (
            time.monotonic() < deadline and not plan.is_precise(samples.rounds)
        ):
            _sample(work, site, copy, samples)
    if plan.cprofile_loops:
        samples.profile = _profile(work, plan.cprofile_loops)
    if work.make_dense:
        samples.dense = _dense_rounds(work.make_dense, site, plan)
    return samples


def _site(subject: Subject, case: BenchCase, declares: Declares, plan: Plan) -> Host:
    if server := subject.servers.get(case.hook):
        return Served(declares, server)
    if not isinstance(case, FileBench) and (runtime := runtime_for(declares)):
        return Device(declares, plan.timer, runtime)
    return Host(declares, plan.timer)


def _workload(subject: Subject, case: BenchCase, site: Host, parts: int, path: Path) -> Workload:
    hook = subject.hooks[case.hook]
    if isinstance(case, FileBench):
        return (files.saving if case.action == "save" else files.loading)(hook, case, site, parts, path)
    if isinstance(case, DecodeBench):
        return decoders.decoding(hook, case, site, parts)
    if isinstance(case, MatmulBench):
        return products.multiplying(subject, case, site, parts)
    if isinstance(case, OptimizerBench):
        return optimizers.stepping(subject, case, site, parts)
    assert isinstance(case, CodecBench)
    return codecs.coding(subject, case, site, parts)


def _warm_up(work: Workload, site: Host, plan: Plan, copy: Call) -> int:
    """Gives the calls that make a round long enough."""
    start, times = time.monotonic(), [_once(work, site)]
    copy()
    while (spent := time.monotonic() - start) < _WARM_UP * plan.max_time or (
        spent < plan.max_time and len(times) < plan.warmup_iterations
    ):
        times.append(_once(work, site))
        copy()
    return 1 if work.reset else _iterations(min(times), site, plan)


def _iterations(seconds: float, site: Host, plan: Plan) -> int:
    wanted = max(plan.min_time, site.least_round_seconds) / max(seconds, 1e-9)
    return max(min(math.ceil(wanted), site.most_iterations), 1)


def _dense_rounds(make_dense: Callable[[], Call], site: Host, plan: Plan) -> list[float]:
    """They come last. Between the subject's, they would empty its caches and leave threads spinning."""
    try:
        dense = make_dense()
        dense()
    except Exception:
        # The library may lack its BLAS, or the room. That is no fault of the subject's.
        return []
    iterations, rounds = _iterations(site.seconds(dense), site, plan), list[float]()
    deadline = time.monotonic() + _DENSE_TIME * plan.max_time
    while len(rounds) < _DENSE_ROUNDS or time.monotonic() < deadline:
        rounds.append(_seconds_each(site.seconds, dense, iterations))
    return rounds


def _sample(work: Workload, site: Host, copy: Call, samples: Samples) -> None:
    _reset(work)
    queued, start, used = seconds_queued(), time.monotonic(), time.process_time()
    samples.rounds.append(_seconds_each(site.subject_seconds, work.call, samples.iterations))
    if site.is_this_thread:
        waited = seconds_queued() - queued if site.is_wall_clock else 0
        samples.waits.append(waited / samples.iterations)
        idle = 1 - (time.process_time() - used + waited) / max(time.monotonic() - start, 1e-9)
        samples.idles.append(max(idle, 0))
        samples.probes.append(probe_seconds())
    samples.copies.append(_seconds_each(site.seconds, copy, samples.iterations))


def _once(work: Workload, site: Host) -> float:
    _reset(work)
    return site.subject_seconds(work.call)


def _seconds_each(seconds: Callable[[Call], float], call: Call, iterations: int) -> float:
    def repeat() -> None:
        for _ in range(iterations):
            call()

    return seconds(repeat) / iterations


def _reset(work: Workload) -> None:
    if work.reset:
        work.reset()


def _profile(work: Workload, loops: int) -> dict[object, object]:
    profile = cProfile.Profile()
    for _ in range(loops):
        _reset(work)
        profile.runcall(work.call)
    profile.create_stats()
    return dict[object, object](profile.stats.items())


@contextmanager
def _collector(off: bool) -> Iterator[None]:
    was_on = gc.isenabled()
    if off:
        gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()
