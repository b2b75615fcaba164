"""The checker of benchmarks: the subject's checks first, then one checked call, and only then the clock."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from tensorproof.conformance.core.figures import duration, mebibytes, percent, three_digits
from tensorproof.conformance.core.replies import Fault, Refusal
from tensorproof.conformance.core.results import Finding, Outcome
from tensorproof.conformance.core.work import BENCHMARK_SETUP, benchmark_rounds
from tensorproof.conformance.suites.base.checker import Checker, Context
from tensorproof.conformance.suites.base.hook import Hook, Need, blocked_by
from tensorproof.conformance.suites.bench import tasks
from tensorproof.conformance.suites.bench.checks import checks_of, judge_tiles, unfit
from tensorproof.conformance.suites.bench.plan import Plan, Samples
from tensorproof.conformance.suites.bench.served import NO_TIME
from tensorproof.conformance.suites.bench.workload import Prepared
from tensorproof.conformance.suites.codecs.checker import CodecChecker
from tensorproof.conformance.suites.optimizers.checker import rules_of
from tensorproof.generators.bench.cases import BenchCase, CodecBench, DecodeBench, MatmulBench, OptimizerBench
from tensorproof.generators.bench.products import input_type_of
from tensorproof.generators.cases import Case
from tensorproof.generators.matmul.layers import PackedSource, other_forms
from tensorproof.reference.declares import Declares, declared_for
from tensorproof.reference.text import counted

# What a writer is given to save: 64 matrices of 2 MiB.
_SAVED_BYTES = 2**27
# The exact product of a real layer takes seconds, however short the case timeout is.
_PRODUCT_SETUP = replace(BENCHMARK_SETUP, seconds=120)
# From this batch size on, arithmetic limits a product more than memory does.
_LARGE_BATCH = 128


class BenchChecker(Checker[BenchCase]):
    """`samples` keeps each case's rounds until pytest-benchmark has taken them."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.plan = Plan()
        self.samples: dict[str, Samples] = {}

    def expand(self, case: BenchCase) -> Sequence[Case]:
        if isinstance(case, OptimizerBench) and not case.optimizer:
            names = rules_of(self.context.hook(case.hook))
            return [replace(case, id=f"{case.id}/{name}", optimizer=name) for name in names]
        if not isinstance(case, CodecBench) or case.codec:
            return [case]
        return [
            replace(case, id=f"{case.id}/{name}", codec=name) for name in CodecChecker(self.context).probes
        ]

    def applies(self, case: BenchCase) -> bool:
        if isinstance(case, MatmulBench):
            declared = self.context.hook(case.hook).declared
            return declared is None or case.source.feature in declared
        return not isinstance(case, DecodeBench) or case.output in (
            "",
            *declared_for(self._declares(case), "outputs", case.dtype),
        )

    def judge(self, case: BenchCase) -> Finding:
        return self.context.hook(case.hook).attempt(case, lambda: self._judge(case))

    def _judge(self, case: BenchCase) -> Finding:
        worker = self.context.worker
        if reason := unfit(case, worker.profile):
            return Finding(Outcome.UNSUPPORTED, reason)
        found = self.context.hook(case.hook).presence
        on_card = found.card is not None
        if found.execution == "emulated":
            return Finding(Outcome.SKIPPED, "the time of an emulation says nothing", execution="emulated")
        if excuse := found.skip or self._failed_check(case, on_card):
            return excuse
        with worker.folder() as folder:
            finding = self._try_forms(case, folder / f"model.{case.extension}", on_card)
        if case.action == "save" and (finding.raised or finding.outcome.fails()):
            worker.require_room(_SAVED_BYTES)
        return replace(finding, execution=found.execution)

    def notes(self, judged: Sequence[tuple[BenchCase, Finding]]) -> Iterator[str]:
        for case, finding in judged:
            if finding.measurements or finding.outcome is Outcome.BLOCKED:
                yield f"{case.id.removeprefix('bench.')}: {finding.headline}"
        untimed = (finding.hook for _, finding in judged if finding.symptom == NO_TIME.symptom)
        if hooks := dict.fromkeys(untimed):
            yield f"not timed: {', '.join(hooks)}, since {NO_TIME.headline}"

    def _declares(self, case: BenchCase) -> Declares:
        return self.context.worker.profile.hooks[case.hook]

    def _failed_check(self, case: BenchCase, on_card: bool) -> Finding | None:
        basic, *others = checks_of(case, on_card)
        first = self.context.finding_of(basic)
        if first.outcome.is_unchecked:
            return self.context.hook(case.hook).gate(basic, replace(first, loaded=False))
        if isinstance(case, MatmulBench) and first.outcome is Outcome.ADVISORY:
            return Finding(Outcome.UNSUPPORTED, f"it reads {case.source.feature} as another scheme")
        for check in (basic, *others):
            if (finding := self.context.finding_of(check)).outcome.fails():
                return blocked_by(check, finding)
        return None

    def _try_forms(self, case: BenchCase, path: Path, on_card: bool) -> Finding:
        """A kernel that refuses a scheme's usual layers may take others, such as symmetric ones."""
        usual = self._try(case, path, on_card)
        if usual.outcome is not Outcome.UNSUPPORTED or not isinstance(case, MatmulBench):
            return usual
        for source in other_forms(case.source.feature) if isinstance(case.source, PackedSource) else ():
            finding = self._try(replace(case, source=source), path, on_card)
            if finding.outcome is not Outcome.UNSUPPORTED:
                return finding.adding(setting=source.setting)
        return usual

    def _try(self, case: BenchCase, path: Path, on_card: bool) -> Finding:
        """One part goes first. A subject that would take over the case timeout for all is timed on that."""
        plan = self.plan if on_card else replace(self.plan, parts=1)
        ready = self._prepare(case, plan, path, is_first=True)
        growth = case.growth(self.plan.parts)
        is_quick = isinstance(ready, Prepared) and ready.seconds * growth <= self.context.seconds
        if is_quick and plan != self.plan:
            plan = self.plan
            ready = self._prepare(case, plan, path, is_first=False)
        if isinstance(ready, Finding):
            return ready
        if plan.disabled:
            return Finding(Outcome.PASS, "run, but not timed")
        return self._measure(case, plan, ready.seconds)

    def _prepare(self, case: BenchCase, plan: Plan, path: Path, is_first: bool) -> Prepared | Finding:
        hook = self.context.hook(case.hook)
        work = _PRODUCT_SETUP if isinstance(case, MatmulBench) else BENCHMARK_SETUP
        # The hook's own calls may be given longer, to wait for a compiler.
        work = replace(work, timeouts=max(work.timeouts, hook.work.timeouts))
        reply = hook.call(work, tasks.prepare, case, hook.declares, plan, path)
        if isinstance(reply, Refusal):
            return hook.judge_refusal(reply, _need(case, hook, is_first))
        if isinstance(reply, Fault):
            return reply.finding
        finding = judge_tiles(case, reply, self.context) if reply.tiles else reply.finding
        return finding if finding.outcome.fails() or finding.outcome.is_unchecked else reply

    def _measure(self, case: BenchCase, plan: Plan, seconds: float) -> Finding:
        calls = plan.min_rounds + plan.cprofile_loops + 3
        hook = self.context.hook(case.hook)
        work = benchmark_rounds(plan.max_time + calls * (seconds + plan.min_time))
        if isinstance(case, MatmulBench):
            # The dense product has its own time.
            work = replace(work, seconds=work.seconds + _PRODUCT_SETUP.seconds)
        reply = hook.call(work, tasks.measure, plan)
        if isinstance(reply, Refusal):
            return hook.judge_refusal(reply, Need.MANDATORY)
        if isinstance(reply, Fault):
            return reply.finding
        if min(reply.rounds) <= 0 and case.hook in hook.worker.profile.served:
            return Finding(Outcome.SKIPPED, "the server gave its time as 0; it needs a finer clock")
        if min(reply.rounds) <= 0:
            return Finding(Outcome.SKIPPED, f"{plan.timer} is too coarse; raise --benchmark-min-time")
        self.samples[case.id] = reply
        figures = reply.measurements()
        cut = f", on 1/{case.growth(self.plan.parts)} of the input" * (plan != self.plan)
        return Finding(Outcome.PASS, _headline(case, figures) + cut, measurements=figures).adding(
            x=input_type_of(hook.declares) if isinstance(case, MatmulBench) else "",
            time=f"{duration(figures['seconds'])} for {figures['bytes']:,} bytes",
            rounds=f"{len(reply.rounds):,} of {counted(reply.iterations, 'call')}",
        )


def _need(case: BenchCase, hook: Hook, is_first: bool) -> Need:
    if isinstance(case, CodecBench | MatmulBench | OptimizerBench):
        # A codec may refuse any length, a product any shape, and an optimizer F32.
        return Need.PERMITTED
    if hook.declared is not None:
        return Need.MANDATORY
    # A decoder's checks may have passed by its other hook.
    return Need.OPTIONAL if is_first and isinstance(case, DecodeBench) else Need.EXPECTED


def _headline(case: BenchCase, figures: dict[str, float]) -> str:
    """The rate that limits the work comes first."""
    rates = [_rate(figures, "gb_per_s", "GB/s", "copy")]
    if isinstance(case, MatmulBench):
        rates.insert(case.batch < _LARGE_BATCH, _rate(figures, "gflop_per_s", "GFLOP/s", "dense"))
    # A header's bytes say little of the work that it makes, and a product's time is a token's latency.
    time = [duration(figures["seconds"])] * (case.action in ("open", "matmul", "optimizer"))
    peak = figures.get("peak_device_bytes", figures.get("peak_bytes", 0))
    return ", ".join([*time, *rates, f"spread {percent(figures['spread'])}", f"peak {mebibytes(peak)}"])


def _rate(figures: dict[str, float], name: str, unit: str, yardstick: str) -> str:
    share = figures.get(f"{yardstick}_share")
    return f"{three_digits(figures[name])} {unit}" + (f", {percent(share)} of {yardstick}" if share else "")


CHECKER = BenchChecker
