"""The subject's kernel for one dtype or scheme: running the probes of a case, and what refusals mean."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tensorproof.conformance.core.replies import Fault, Refusal
from tensorproof.conformance.core.results import PASSED, Cause, Finding, Outcome, worst
from tensorproof.conformance.suites.base.hook import Need, with_result
from tensorproof.conformance.suites.matmul import situations, tasks
from tensorproof.conformance.suites.matmul.diagnosis import as_file, describe, diagnose
from tensorproof.conformance.suites.matmul.evidence import gives_the_same
from tensorproof.conformance.suites.matmul.fitting import Fitter
from tensorproof.conformance.suites.matmul.products import Multiplier, Product, Reply, given_of
from tensorproof.generators.matmul import sweeps
from tensorproof.generators.matmul.cases import Focus, MatmulCase
from tensorproof.generators.matmul.probes import Kind, Probe
from tensorproof.generators.matmul.sources import Source
from tensorproof.generators.packed.cases import may_pass_for_another
from tensorproof.reference.products.arithmetic import Arithmetic
from tensorproof.reference.text import abridged

# The squared error of a product over its squared value, which is what engines' own tests look at.
NMSE = "nmse"
# Kernels for vectors alone take the first, and some for tiles only the last.
_FIRST_BATCHES = (1, 32)


class Kernel:
    def __init__(self, multiplier: Multiplier, source: Source) -> None:
        self._multiplier, self._hook, self._source = multiplier, multiplier.hook, source
        self._homes: dict[str, Probe] = {}
        self._fitters: dict[Probe, Fitter] = {}

    def judge(self, case: MatmulCase) -> Finding:
        findings = []
        for input_type in self._multiplier.declares.inputs:
            self._multiplier.forget()
            findings.append(self._judge_input(case, input_type))
            if findings[-1].outcome.fails():
                break
        # A basic case shows that the subject has the feature, if only for some types of x.
        counted = [it for it in findings if not it.outcome.is_unchecked or (case.twin and it.raised)]
        finding = _gravest(counted or findings)
        if finding.outcome.is_unchecked:
            return finding
        return replace(with_result(finding), execution=self._hook.presence.execution)

    def _judge_input(self, case: MatmulCase, input_type: str) -> Finding:
        home = self._home(input_type)
        if isinstance(home, Finding):
            return home
        findings: list[Finding] = []
        refusals: list[tuple[Probe, Refusal]] = []
        disputed: dict[Kind, None] = {}
        for probe, reply in self._replies(case, home, input_type):
            if isinstance(reply, Refusal) and self._refuses_shape(case, probe, input_type, reply):
                refusals.append((probe, reply))
                continue
            finding = self._judge_reply(case, home, probe, input_type, reply)
            findings.append(
                finding if finding.outcome is Outcome.PASS else _with_given(finding, probe, input_type)
            )
            if finding.outcome.fails():
                return findings[-1]
            if finding.outcome is Outcome.ADVISORY:
                disputed[probe.kind] = None
        self._multiplier.has_refused_shapes |= bool(refusals)
        checked = [finding for finding in findings if not finding.outcome.is_unchecked]
        if disputed:
            return worst(checked).adding(also=", ".join(list(disputed)[1:]))
        if refusals and (case.focus is Focus.SHAPES or not checked):
            return self._refused(refusals, len(checked), input_type)
        return _gravest(checked or findings or [Finding(Outcome.UNSUPPORTED, "nothing of it applies")])

    def _home(self, input_type: str) -> Probe | Finding:
        """The first of the usual shapes that the subject takes, around which the cases vary."""
        if input_type in self._homes:
            return self._homes[input_type]
        refusals = []
        for home in sweeps.homes(self._source):
            for batch in _FIRST_BATCHES:
                probe = replace(home, batch=batch)
                reply = self._try(probe, input_type)
                if isinstance(reply, Finding) and reply.outcome is not Outcome.WRONG_VALUE:
                    return _with_given(self._with_input(reply, probe, input_type), probe, input_type)
                if not isinstance(reply, Refusal):
                    return self._homes.setdefault(input_type, home)
                refusals.append((probe, reply))
        probe, refusal = refusals[0]
        # Only gpt-oss's layers must be taken as stacks.
        may_refuse = bool(probe.experts) and self._source.feature != "mxfp4-gptoss"
        need = Need.PERMITTED if may_refuse else Need.OPTIONAL
        return _with_given(self._hook.judge_refusal(refusal, need, self._source.feature), probe, input_type)

    def _replies(self, case: MatmulCase, home: Probe, input_type: str) -> Iterator[tuple[Probe, Reply]]:
        declares = self._multiplier.declares
        for probe in case.sweep(home, declares.from_batch):
            arithmetic = self._multiplier.arithmetic(probe, input_type)
            # torch has no negative strides.
            if not probe.applies_to(arithmetic) or (probe.layout, declares.arrays) == (
                "reversed rows",
                "torch",
            ):
                continue
            if case.focus in situations.SITUATIONS:
                yield probe, situations.judge(self._multiplier, case.focus, probe, arithmetic)
                continue
            yield probe, (reply := self._multiplier.probe(probe, arithmetic))
            if isinstance(reply, Refusal) and probe.fallback:
                yield probe.fallback, self._multiplier.probe(probe.fallback, arithmetic)

    def _try(self, probe: Probe, input_type: str) -> Reply:
        return self._multiplier.probe(probe, self._multiplier.arithmetic(probe, input_type))

    def _refuses_shape(self, case: MatmulCase, probe: Probe, input_type: str, refusal: Refusal) -> bool:
        """Otherwise it takes other numbers of the same shape, or its exception is a slip."""
        if refusal.is_mistake:
            return False
        if case.focus is Focus.SHAPES or probe.kind is Kind.INTEGERS:
            return True
        return isinstance(self._try(replace(probe, kind=Kind.INTEGERS), input_type), Refusal)

    def _judge_reply(
        self, case: MatmulCase, home: Probe, probe: Probe, input_type: str, reply: Reply
    ) -> Finding:
        if isinstance(reply, Refusal):
            need = Need.DISPUTED if case.focus is Focus.DISPUTED else Need.EXPECTED
            reply = self._hook.judge_refusal(reply, need, self._source.feature)
        if isinstance(reply, Finding):
            if reply.outcome.is_loss and self._knows_no_stacks(home, probe, input_type):
                note = "a stack of experts took it down; refuse `data` of three axes with an exception"
                reply = replace(reply, outcome=Outcome.ADVISORY).adding(note=note)
            return self._with_input(reply, probe, input_type) if reply.outcome.is_remarkable else reply
        if not reply.is_judged.any():
            return Finding(Outcome.UNSUPPORTED, "the declared types do not reach so far")
        if reply.is_right and probe.kind is Kind.BETWEEN_CODES:
            return self._judge_codes(reply)
        if reply.is_right:
            return _measured(reply) if probe.kind is Kind.GAUSSIAN else PASSED
        if case.focus is Focus.DISPUTED:
            return replace(describe(reply.first_wrong_call()), outcome=Outcome.ADVISORY)
        if not case.twin and self._reads_as_another(reply):
            note = "it does not declare this scheme, and seems to take it for another"
            return replace(describe(reply.first_wrong_call()), outcome=Outcome.ADVISORY).adding(note=note)
        fitter = self._fitters.setdefault(home, Fitter(self._multiplier, home))
        return diagnose(self._multiplier, fitter, probe, reply)

    def _judge_codes(self, product: Product) -> Finding:
        """The bound of half arithmetic holds a wrong code. But equal codes must still give equal results."""
        x, codes = product.sample.x, product.sample.rounded_x
        if codes is None or not product.expected.error.any():
            return PASSED
        if not gives_the_same(self._multiplier, product, (x + codes) / 2) or gives_the_same(
            self._multiplier, product, codes
        ):
            return PASSED
        headline = (
            "activations a quarter and an eighth of a step from a code give one result, and the code another"
        )
        cause = Cause("truncated-activations", "the activations are not rounded to the nearest code")
        saved = as_file(product.sample, product.arithmetic.input)
        return Finding(Outcome.WRONG_VALUE, headline, input=saved, cause=cause)

    def _knows_no_stacks(self, home: Probe, probe: Probe, input_type: str) -> bool:
        """Whether `linear` dies in preparing a stack, and has no parameter for experts on a plain weight."""
        if not probe.experts or self._hook.name != "linear":
            return False
        plain, stack = (
            self._hook.call(
                self._hook.work, tasks.takes_experts, given_of(sample.weights), self._multiplier.declares
            )
            for sample in (it.sample(Arithmetic(input_type), 1) for it in (home, probe))
        )
        return plain is False and isinstance(stack, Fault)

    def _reads_as_another(self, product: Product) -> bool:
        """A slight error is a fault in any scheme."""
        feature = self._source.feature
        is_far = np.abs(product.got - product.expected.exact) > np.abs(product.expected.exact) / 4
        return not self._hook.is_declared(feature) and may_pass_for_another(feature) and is_far.mean() > 0.5

    def _with_input(self, finding: Finding, probe: Probe, input_type: str) -> Finding:
        sample = probe.sample(self._multiplier.arithmetic(probe, input_type), self._multiplier.most_calls)
        return replace(finding, input=as_file(sample, input_type))

    def _refused(self, refusals: list[tuple[Probe, Refusal]], right: int, input_type: str) -> Finding:
        finding = self._hook.judge_refusal(refusals[0][1], Need.PERMITTED)
        shapes = list(dict.fromkeys(_circumstances(probe) for probe, _ in refusals))
        count = f"{len(refusals):,} of {len(refusals) + right:,} products with x in {input_type}"
        rest = "; the others are right" if right else ""
        return finding.adding(refused=f"{count}{rest}\n" + "\n".join(abridged(shapes, 4)))


def _gravest(findings: list[Finding]) -> Finding:
    """Among passes, the one with the largest error."""
    return worst(sorted(findings, key=lambda finding: -finding.measurements.get(NMSE, 0)))


def _circumstances(probe: Probe) -> str:
    layout = "" if probe.layout == "dense" else f"x with {probe.layout.replace('byte', 'element')}"
    return ", ".join(filter(None, [probe.dimensions, probe.source.setting, layout]))


def _with_given(finding: Finding, probe: Probe, input_type: str) -> Finding:
    return finding.adding(given=f"{probe.kind}, {_circumstances(probe)}, x in {input_type}")


def _measured(product: Product) -> Finding:
    exact = product.expected.exact[product.is_judged]
    error = float(np.square(product.got[product.is_judged] - exact).sum() / np.square(exact).sum())
    return Finding(Outcome.PASS, f"an NMSE of {error:.2g}", measurements={NMSE: error})
