"""The checker of whole optimizers. Each rule becomes one case for each of the subject's optimizers."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from tensorproof.conformance.core.replies import SetupError
from tensorproof.conformance.core.results import Finding, Outcome
from tensorproof.conformance.core.work import DESCRIPTION
from tensorproof.conformance.suites.base.checker import Checker, Context
from tensorproof.conformance.suites.base.hook import Hook, Need, blocked_by, with_result
from tensorproof.conformance.suites.base.presence import execution_notes
from tensorproof.conformance.suites.base.stops import Stop
from tensorproof.conformance.suites.optimizers import laws, quality, rule_laws, saving, tasks
from tensorproof.conformance.suites.optimizers.probe import Probe
from tensorproof.conformance.suites.optimizers.traces import CONSTRUCTOR, Refused
from tensorproof.generators.cases import Verdict
from tensorproof.generators.optimizers.cases import OptimizerCase
from tensorproof.generators.optimizers.runs import SETTINGS

# Each takes the probe, and then the runs of the case's plan.
_LAWS: dict[str, Callable[..., Finding]] = {
    "basic": laws.basic,
    "follows": rule_laws.follows,
    "nesterov": rule_laws.nesterov,
    "dampening": rule_laws.dampening,
    "long": rule_laws.long,
    "signs": rule_laws.signs,
    "repeatable": laws.repeatable,
    "gradient": laws.gradient,
    "no-gradient": laws.no_gradient,
    "no-gradient.pause": laws.pause,
    "unused": laws.unused,
    "each-alone": laws.each_alone,
    "independence.optimizers": laws.optimizers,
    "independence.nan": laws.nan,
    "scheduler": laws.scheduler,
    "size": laws.size,
    "layout": laws.layout,
    "bf16": laws.bf16,
    "deepcopy": saving.deepcopy,
    "resume": saving.resume,
    "quality.size": quality.size,
    "quality.step": quality.step,
    "quality.drift": quality.drift,
}
_SAVING = ("state_dict", "torch.save", "torch.load", "load_state_dict")


def rules_of(hook: Hook) -> dict[str, str | None]:
    """The rule of each of the subject's optimizers. Raises `SetupError`."""
    described = hook.call(DESCRIPTION, tasks.describe)
    if isinstance(described, SetupError):
        raise described
    if not isinstance(described, dict):
        raise SetupError(f"reading OPTIMIZERS failed: {described.message}")
    return described


class OptimizerChecker(Checker[OptimizerCase]):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._hook = context.hook("OPTIMIZERS")
        self._probes = {name: Probe(context, name, rule) for name, rule in rules_of(self._hook).items()}

    def expand(self, case: OptimizerCase) -> Sequence[OptimizerCase]:
        if case.optimizer:
            return [case]
        return [
            replace(case, id=f"{case.id}/{name}", optimizer=name, twin=case.twin and f"{case.twin}/{name}")
            for name in self._probes
        ]

    def judge(self, case: OptimizerCase) -> Finding:
        return self._hook.attempt(case, lambda: self._absence or self._try(case))

    def notes(self, judged: Sequence[tuple[OptimizerCase, Finding]]) -> Iterator[str]:
        yield from quality.table(judged)
        for case, finding in judged:
            if case.twin is None and finding.outcome.works and finding.headline:
                yield f"{case.optimizer}: {finding.headline}"
        yield from execution_notes("optimizers", [finding for _, finding in judged])

    @cached_property
    def _absence(self) -> Finding | None:
        """What this machine lacks: torch, or a GPU."""
        reply = self._hook.call(DESCRIPTION, tasks.why_no_torch)
        if reply:
            reason = reply if isinstance(reply, str) else f"torch did not start: {reply.message}"
            return Finding(Outcome.SKIPPED, reason)
        return self._hook.presence.skip

    def _try(self, case: OptimizerCase) -> Finding:
        probe = self._probes[case.optimizer]
        if excuse := case.twin and self._excuse(case, probe):
            return excuse
        try:
            with np.errstate(all="ignore"):
                finding = _run(case, probe) if case.twin else _run_basic(case, probe)
        except Stop as stop:
            finding = stop.finding
        except Refused as refused:
            finding = self._hook.judge_refusal(refused.refusal, _need(case, refused.at), case.parameter_dtype)
            finding = replace(finding, headline=f"{refused.at} raised {finding.headline}")
        return replace(with_result(finding), execution=self._hook.presence.execution)

    def _excuse(self, case: OptimizerCase, probe: Probe) -> Finding | None:
        """Say why the case would show nothing of this optimizer."""
        if case.rules and probe.rule not in case.rules:
            reason = f"{probe.rule} has no such setting" if probe.rule else "no rule is declared"
            return Finding(Outcome.UNSUPPORTED, reason)
        if gate := self._hook.gate(probe.id_of("basic"), probe.finding_of("basic"), must_be_right=True):
            return gate
        if case.settings and set(case.settings).isdisjoint(probe.setup.taken):
            return Finding(Outcome.UNSUPPORTED, f"the constructor takes no {' or '.join(case.settings)}")
        for rule in case.builds_on:
            if (finding := probe.finding_of(rule)).outcome.fails():
                return blocked_by(probe.id_of(rule), finding)
        return None


def _run(case: OptimizerCase, probe: Probe) -> Finding:
    has_small = case.has_small and probe.finding_of("size.small").outcome.works
    has_groups = case.law == "resume" and probe.finding_of("groups").outcome.works
    setup = replace(probe.setup, has_small=has_small, has_groups=has_groups)
    return _LAWS[case.law](probe, *case.plan(setup))


def _run_basic(case: OptimizerCase, probe: Probe) -> Finding:
    """Some optimizers are made for BF16 parameters alone. All their cases then have those."""
    refusals = []
    for dtype in ("F32", "BF16"):
        try:
            probe.setup = probe.call("inspect", dtype)
            finding = _run(case, probe)
        except Refused as refused:
            refusals.append(refused)
            continue
        if refusals and not finding.outcome.fails():
            headline = f"it refuses F32 parameters, and is judged on BF16 ones: {refusals[0].refusal.message}"
            return Finding(Outcome.ADVISORY, headline)
        lacking = [name for name in SETTINGS[probe.rule] if name not in probe.setup.taken]
        if lacking and finding.outcome is Outcome.PASS:
            return Finding(Outcome.PASS, f"the constructor takes no {' or '.join(lacking)}")
        return finding
    raise refusals[0]


def _need(case: OptimizerCase, at: str) -> Need:
    """An optimizer that has trained on a dtype must be able to save and load that state."""
    if case.verdict is Verdict.ACCEPT or (case.law == "resume" and at in _SAVING):
        return Need.MANDATORY
    if case.parameter_dtype:
        return Need.OPTIONAL
    if case.verdict is Verdict.EITHER or at == CONSTRUCTOR:
        return Need.PERMITTED
    return Need.EXPECTED


CHECKER = OptimizerChecker
