"""The examiner of benchmarks: the subject's checks first, then one checked call, and only then the clock."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from tensorproof.conformance.bench import timing
from tensorproof.conformance.bench.checks import checks_of, judge_tiles, unfit
from tensorproof.conformance.bench.plan import Plan, Samples
from tensorproof.conformance.bench.workload import Prepared
from tensorproof.conformance.codecs.examiner import CodecExaminer
from tensorproof.conformance.device.presence import presence
from tensorproof.conformance.examiner import Context, Examiner
from tensorproof.conformance.loader import FIRST_CALL_MEMORY
from tensorproof.conformance.outcomes import Finding, Outcome, Result
from tensorproof.conformance.scoreboard.figures import duration, mebibytes, percent, three_digits
from tensorproof.conformance.worker.protocol import Fault, Limits, Refusal
from tensorproof.generators.bench.cases import BenchCase, CodecBench, DecodeBench
from tensorproof.generators.cases import Case
from tensorproof.reference.declares import Declares, declared_for
from tensorproof.reference.text import counted

# Making the input, two calls and a comparison, in case timeouts.
_PATIENCE = 12
# Only runaway growth should end a benchmark. A card's result is read back whole.
_MEMORY = 4 * FIRST_CALL_MEMORY


class BenchExaminer(Examiner[BenchCase]):
    """`samples` keeps each case's rounds until pytest-benchmark has taken them."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.plan = Plan()
        self.samples: dict[str, Samples] = {}

    def expand(self, case: BenchCase) -> Sequence[Case]:
        if not isinstance(case, CodecBench) or case.codec:
            return [case]
        return [
            replace(case, id=f"{case.id}/{name}", codec=name) for name in CodecExaminer(self.context).probes
        ]

    def applies(self, case: BenchCase) -> bool:
        return not isinstance(case, DecodeBench) or case.output in (
            "",
            *declared_for(self._declares(case), "outputs", case.dtype),
        )

    def judge(self, case: BenchCase) -> Finding:
        worker, declares = self.context.worker, self._declares(case)
        if reason := unfit(case, worker.profile):
            return Finding(Outcome.UNSUPPORTED, reason)
        found = presence(worker, declares)
        on_card = found.card is not None
        if found.execution == "emulated":
            return Finding(Outcome.SKIPPED, "the time of an emulation says nothing", execution="emulated")
        if excuse := found.skip or self._failed_check(case, on_card):
            return excuse
        with worker.folder() as folder:
            finding = self._try(case, folder / f"model.{case.extension}", on_card)
        return replace(finding, execution=found.execution)

    def notes(self, results: Sequence[Result]) -> Iterator[str]:
        for result in results:
            if result.measurements or result.outcome is Outcome.BLOCKED:
                yield f"{result.id.removeprefix('bench.')}: {result.detail.splitlines()[0]}"

    def _declares(self, case: BenchCase) -> Declares:
        return self.context.worker.profile.hooks[case.hook]

    def _failed_check(self, case: BenchCase, on_card: bool) -> Finding | None:
        basic, *others = checks_of(case, on_card)
        first = self.context.finding_of(basic)
        if first.outcome.is_unchecked:
            return Finding(first.outcome, first.headline)
        for check in (basic, *others):
            if (finding := self.context.finding_of(check)).outcome.fails():
                headline = f"not timed, since {check} ends in {finding.outcome}"
                return Finding(Outcome.BLOCKED, headline).adding(there=finding.headline)
        return None

    def _try(self, case: BenchCase, path: Path, on_card: bool) -> Finding:
        """One part goes first. A subject that would take over the case timeout for all is timed on that."""
        plan = self.plan if on_card else replace(self.plan, parts=1)
        ready = self._prepare(case, plan, path, is_first=True)
        is_quick = isinstance(ready, Prepared) and ready.seconds * self.plan.parts <= self.context.seconds
        if is_quick and plan != self.plan:
            plan = self.plan
            ready = self._prepare(case, plan, path, is_first=False)
        if isinstance(ready, Finding):
            return ready
        if plan.disabled:
            return Finding(Outcome.PASS, "run, but not timed")
        return self._measure(case, plan, ready.seconds)

    def _prepare(self, case: BenchCase, plan: Plan, path: Path, is_first: bool) -> Prepared | Finding:
        context, declares = self.context, self._declares(case)
        limits = Limits(_PATIENCE * context.seconds, _MEMORY, maps_files=True)
        reply = context.worker.call(limits, timing.prepare, case, declares, plan, path)
        if isinstance(reply, Refusal):
            # A decoder's checks may have passed by its other hook, and a codec may refuse any length.
            may_lack = reply.outright or (is_first and isinstance(case, DecodeBench))
            if isinstance(case, CodecBench) or (may_lack and declares.dtypes is None):
                return Finding(Outcome.UNSUPPORTED, reply.message)
        if not isinstance(reply, Prepared):
            return _mishap(reply)
        finding = judge_tiles(case, reply, context) if reply.tiles else reply.finding
        return finding if finding.outcome.fails() or finding.outcome.is_unchecked else reply

    def _measure(self, case: BenchCase, plan: Plan, seconds: float) -> Finding:
        calls = plan.min_rounds + plan.cprofile_loops + 3
        allowed = self.context.seconds + 4 * (plan.max_time + calls * (seconds + plan.min_time))
        reply = self.context.worker.call(Limits(allowed, _MEMORY, maps_files=True), timing.measure, plan)
        if not isinstance(reply, Samples):
            return _mishap(reply)
        if min(reply.rounds) <= 0:
            return Finding(Outcome.SKIPPED, f"{plan.timer} is too coarse; raise --benchmark-min-time")
        self.samples[case.id] = reply
        figures = reply.measurements()
        cut = f", on 1/{self.plan.parts} of the input" * (plan != self.plan)
        # A header's bytes say little of the work that it makes.
        time = f"{duration(figures['seconds'])}, " * (case.action == "open")
        return Finding(Outcome.PASS, time + _headline(figures) + cut, measurements=figures).adding(
            time=f"{duration(figures['seconds'])} for {figures['bytes']:,} bytes",
            rounds=f"{len(reply.rounds):,} of {counted(reply.iterations, 'call')}",
        )


def _mishap(reply: Refusal | Fault) -> Finding:
    return reply.finding if isinstance(reply, Fault) else Finding(Outcome.REFUSED_VALID, reply.message)


def _headline(figures: dict[str, float]) -> str:
    peak = figures.get("peak_device_bytes", figures.get("peak_bytes", 0))
    share = f", {percent(figures['copy_share'])} of copy" if "copy_share" in figures else ""
    spread = percent(figures["spread"])
    return f"{three_digits(figures['gb_per_s'])} GB/s{share}, spread {spread}, peak {mebibytes(peak)}"


EXAMINER = BenchExaminer
