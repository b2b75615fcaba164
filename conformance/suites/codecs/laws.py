"""Each hard law: to which codecs it applies, and how its inputs are tried."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from tensorproof.conformance.core.results import PASSED, Finding, Outcome, worst
from tensorproof.conformance.suites.base.hook import Need
from tensorproof.conformance.suites.base.stops import Stop
from tensorproof.conformance.suites.codecs import state_laws, value_laws
from tensorproof.conformance.suites.codecs.domain import Domain
from tensorproof.conformance.suites.codecs.hosted import unsupported
from tensorproof.conformance.suites.codecs.probe import USUAL_LENGTH, Probe
from tensorproof.conformance.suites.codecs.trial import Trial, shown
from tensorproof.conformance.suites.codecs.value_laws import ValueLaw
from tensorproof.generators.codecs.cases import CodecCase
from tensorproof.reference.codecs.states import Values

if TYPE_CHECKING:
    from tensorproof.conformance.suites.base.search import Depth

_AT_ANY_SIZE = (value_laws.finite, value_laws.sign, value_laws.bound)


def need(condition: object, reason: str) -> None:
    if not condition:
        raise unsupported(reason)


def need_repeatable(probe: Probe) -> None:
    need(not probe.claims.stochastic, "the codec is stochastic")
    if gate := probe.gate("codec.repeatable", must_be_right=True):
        raise Stop(gate)


def basic(probe: Probe, case: CodecCase) -> Finding:
    values = probe.ordinary(USUAL_LENGTH)
    try:
        values = probe.ordinary(probe.length_near(USUAL_LENGTH))
        probe.trip(values)
    except Stop as stop:
        finding = probe.judge_stop(stop, Need.EXPECTED)
        return finding if finding.outcome.is_unchecked else shown(finding, values)
    return PASSED


def length(probe: Probe, case: CodecCase) -> Finding:
    trial = Trial(probe, probe.domain, _on_trip(probe, probe.domain), probe.accepts, owns_length=True)
    return trial.run(case.inputs(probe.claims.block))


def optional_length(probe: Probe, case: CodecCase) -> Finding:
    """Encode may refuse a length that is not declared, and always an empty input."""

    def law(values: Values) -> Finding:
        try:
            probe.trip(values)
        except Stop as stop:
            if stop.at != "encode" or (probe.claims.declares_lengths and values.size):
                raise
            headline = f"at the length {values.size:,}, {stop.finding.headline}"
            refused.append(replace(probe.judge_stop(stop, Need.PERMITTED), headline=headline))
        return PASSED

    refused: list[Finding] = []
    inputs = [it for it in case.inputs(probe.claims.block) if probe.declares(it.values.size)]
    need(inputs, "lengths rules these out")
    finding = Trial(probe, probe.domain, law, probe.declares, owns_length=True).run(inputs)
    return refused[0] if refused and not finding.outcome.fails() else finding


def of_values(*laws: ValueLaw) -> Callable[[Probe, CodecCase], Finding]:
    return lambda probe, case: _run(probe, case, probe.domain, *laws)


def of_state(law: Callable[[Probe, Values], Finding]) -> Callable[[Probe, CodecCase], Finding]:
    def judge(probe: Probe, case: CodecCase) -> Finding:
        trial = Trial(probe, probe.domain, partial(law, probe), probe.handles)
        return trial.run(case.inputs(probe.claims.block))

    return judge


def of_blocks(law: Callable[[Probe, Values], Finding]) -> Callable[[Probe, CodecCase], Finding]:
    """A law of states that an undeclared tensor-wide scale breaks."""

    def judge(probe: Probe, case: CodecCase) -> Finding:
        finding = of_state(law)(probe, case)
        if finding.outcome is not Outcome.WRONG_VALUE or probe.claims.has_tensor_scale:
            return finding
        if cause := state_laws.tensor_scale_cause(probe):
            return finding.because(cause)
        return finding.adding(note="if the codec has a scale above its blocks, tensor_scale=True declares it")

    return judge


def largest(probe: Probe, case: CodecCase) -> Finding:
    finding = _run(probe, case, probe.domain, *_AT_ANY_SIZE)
    if finding.outcome.fails() or probe.claims.largest:
        return finding
    beyond = _run(probe, case, probe.domain.up_to_infinity(), *_AT_ANY_SIZE)
    return _advisory(
        beyond, "a state that grows this large is lost; finite_range= declares where the codec ends"
    )


def subnormal(probe: Probe, case: CodecCase) -> Finding:
    finding = _run(probe, case, probe.domain.down_to_zero(), *_AT_ANY_SIZE)
    return _advisory(
        finding, "moments without a gradient decay to such values; floor= declares where precision ends"
    )


def generated(probe: Probe, depth: "Depth") -> Finding:
    """A law that already fails on fixed inputs is left out, since it would hide whatever else there is."""
    # Hypothesis is imported only by the runs that need it.
    from tensorproof.conformance.suites.base.search import search
    from tensorproof.generators.codecs.strategies import vectors

    def holds(name: str) -> bool:
        return probe.finding_of(f"codec.{name}").outcome is Outcome.PASS

    names = ("finite", "zeros", "bound", "sign", "order")
    on_trip = _on_trip(probe, probe.domain, *(getattr(value_laws, name) for name in names if holds(name)))
    others = [partial(getattr(state_laws, name), probe) for name in ("chunks", "save") if holds(name)]

    def law(values: Values) -> Finding:
        findings = [on_trip(values)]
        findings += [Trial(probe, probe.domain, it, probe.handles).attempt(values) for it in others]
        return next((it for it in findings if it.outcome.fails()), PASSED)

    def judge(values: Values) -> Finding:
        try:
            values = trial.prepared(values)
        except Stop as stop:
            return stop.finding
        finding = trial.attempt(values)
        return shown(finding, values) if finding.outcome.fails() else finding

    trial = Trial(probe, probe.domain, law, probe.handles)
    return search(vectors(probe.claims.block), judge, depth)


def _on_trip(probe: Probe, domain: Domain, *laws: ValueLaw) -> Callable[[Values], Finding]:
    def judge(values: Values) -> Finding:
        decoded = probe.trip(values)
        with np.errstate(all="ignore"):
            return worst([law(domain, values, decoded) for law in laws])

    return judge


def _run(probe: Probe, case: CodecCase, domain: Domain, *laws: ValueLaw) -> Finding:
    return Trial(probe, domain, _on_trip(probe, domain, *laws), probe.handles).run(
        case.inputs(probe.claims.block)
    )


def _advisory(finding: Finding, meaning: str) -> Finding:
    """A crash or a hang is a failure on any input."""
    if finding.outcome not in (Outcome.WRONG_VALUE, Outcome.REFUSED_VALID):
        return finding
    return replace(finding, outcome=Outcome.ADVISORY).adding(meaning=meaning)
