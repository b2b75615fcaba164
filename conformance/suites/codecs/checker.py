"""The checker of optimizer-state codecs. Each rule becomes one case for each of the subject's codecs."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import numpy as np

from tensorproof.conformance.core.replies import SetupError
from tensorproof.conformance.core.results import Finding, Outcome
from tensorproof.conformance.core.work import DESCRIPTION
from tensorproof.conformance.suites.base.checker import Checker, Context
from tensorproof.conformance.suites.base.hook import with_result
from tensorproof.conformance.suites.base.stops import Stop
from tensorproof.conformance.suites.codecs import behaviour, fidelity, laws, quality, state_laws, value_laws
from tensorproof.conformance.suites.codecs.claims import Claims, describe
from tensorproof.conformance.suites.codecs.hosted import LENGTH
from tensorproof.conformance.suites.codecs.laws import need, need_repeatable
from tensorproof.conformance.suites.codecs.notes import summary_notes
from tensorproof.conformance.suites.codecs.probe import Probe
from tensorproof.conformance.suites.codecs.stochastic import stochastic
from tensorproof.conformance.suites.codecs.trial import broken_length
from tensorproof.generators.codecs.cases import BASIC, CodecCase

_ON_INPUTS: dict[str, Callable[[Probe, CodecCase], Finding]] = {
    "basic": laws.basic,
    "length": laws.length,
    "length.odd": laws.optional_length,
    "length.empty": laws.optional_length,
    "values": fidelity.values_return,
    "zeros": laws.of_values(value_laws.zeros),
    "finite": laws.of_values(value_laws.finite),
    "bound": laws.of_values(value_laws.bound),
    "sign": laws.of_values(value_laws.sign),
    "order": laws.of_values(value_laws.order),
    "largest": laws.largest,
    "subnormal": laws.subnormal,
    "repeatable": laws.of_state(state_laws.repeatable),
    "isolation": laws.of_state(state_laws.isolation),
    "locality": laws.of_blocks(state_laws.locality),
    "chunks": laws.of_blocks(state_laws.chunks),
    "footprint": laws.of_state(state_laws.footprint),
    "save": laws.of_state(state_laws.save),
}
_ON_CODEC: dict[str, Callable[[Probe], Finding]] = {
    "stochastic": stochastic,
    "quality.zero": quality.zero,
    "quality.idempotence": quality.idempotence,
    "quality.extreme": quality.extreme,
    "quality.symmetry": quality.symmetry,
    "quality.nan": quality.non_finite(math.nan),
    "quality.infinity": quality.non_finite(math.inf),
    "quality.scaling": quality.scaling,
    "quality.error": quality.error,
}
_ON_BOTH_MOMENTS: dict[str, Callable[[Probe, Probe], Finding]] = {
    "resume": behaviour.resume,
    "quality.underflow": lambda _, second: quality.underflow(second),
    "quality.stall": behaviour.stall,
    "quality.spike": behaviour.spike,
    "quality.drift": behaviour.drift,
}

_NEEDS: dict[str, tuple[Callable[[Claims], object], str]] = {
    "bound": (lambda it: it.bound is not None, "no bound is declared"),
    "repeatable": (lambda it: not it.stochastic, "the codec is stochastic"),
    "locality": (lambda it: it.block, "one scale serves the whole tensor"),
    "chunks": (lambda it: it.block and not it.has_tensor_scale, "one scale serves the whole tensor"),
    "footprint": (lambda it: it.reports_size, "no nbytes is declared"),
    "save": (lambda it: it.saves, "no save and load are declared"),
    "stochastic": (lambda it: it.stochastic, "the codec is not stochastic"),
    "quality.symmetry": (lambda it: it.signed, "the codec is unsigned"),
}
# These compare two round trips. The second kind has a weaker form for a stochastic codec.
_EXACT = ("order", "chunks", "quality.symmetry", "quality.scaling")
_EXACT_IF_CLAIMED = ("locality", "resume")
# A wrong length is these laws' own to report.
_OWN_LENGTH = ("basic", "length", "length.odd", "length.empty")


class CodecChecker(Checker[CodecCase]):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._hook = context.hook("CODECS")
        described = self._hook.call(DESCRIPTION, describe)
        if isinstance(described, SetupError):
            raise described
        if not isinstance(described, dict):
            raise SetupError(f"reading CODECS failed: {described.message}")
        self.probes = {name: Probe(context, claims) for name, claims in described.items()}

    def expand(self, case: CodecCase) -> Sequence[CodecCase]:
        if case.codec:
            return [case]
        return [
            replace(case, id=f"{case.id}/{name}", codec=name, twin=case.twin and f"{case.twin}/{name}")
            for name in self.probes
        ]

    def judge(self, case: CodecCase) -> Finding:
        return self._hook.attempt(case, lambda: self._try(case))

    def notes(self, judged: Sequence[tuple[CodecCase, Finding]]) -> Iterable[str]:
        return summary_notes(judged)

    def _try(self, case: CodecCase) -> Finding:
        probe, found = self.probes[case.codec], self._hook.presence
        if found.skip:
            return found.skip
        try:
            if case.twin:
                _need_basic(probe)
            with np.errstate(all="ignore"):
                finding = self._run(case, probe)
        except Stop as stop:
            finding = _stopped(case, probe, stop)
        return replace(with_result(finding), execution=found.execution)

    def _run(self, case: CodecCase, probe: Probe) -> Finding:
        name = case.law
        if name in _NEEDS:
            need(_NEEDS[name][0](probe.claims), _NEEDS[name][1])
        if name in _EXACT or (name in _EXACT_IF_CLAIMED and not probe.claims.stochastic):
            need_repeatable(probe)
        if name in _ON_BOTH_MOMENTS:
            second = self.probes[probe.claims.second_moment or case.codec]
            _need_basic(second)
            return _marked(case, _ON_BOTH_MOMENTS[name](probe, second), probe, second)
        if name == "property":
            return laws.generated(probe, self.context.depth())
        if name in _ON_INPUTS:
            return _ON_INPUTS[name](probe, case)
        return _marked(case, _ON_CODEC[name](probe), probe)


def _marked(case: CodecCase, finding: Finding, *probes: Probe) -> Finding:
    """Tell `compare` which figures vary from run to run."""
    if not case.is_measurement or not any(probe.claims.stochastic for probe in probes):
        return finding
    return replace(finding, measurements=finding.measurements | {"stochastic": 1})


def _need_basic(probe: Probe) -> None:
    if gate := probe.gate(BASIC):
        raise Stop(gate)


def _stopped(case: CodecCase, probe: Probe, stop: Stop) -> Finding:
    """A measurement that cannot be made fails nothing, unless the worker was lost or the contract broken."""
    if stop.at == LENGTH and case.law not in _OWN_LENGTH and (gate := broken_length(probe)):
        return gate
    if stop.at and case.is_measurement and stop.finding.outcome is not Outcome.ADAPTER_ERROR:
        return replace(stop.finding, outcome=Outcome.BLOCKED, cause=None)
    return stop.finding


CHECKER = CodecChecker
