"""The checker of `dequantize_packed`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from tensorproof.conformance.compare.tolerances import equal
from tensorproof.conformance.core.replies import Refusal
from tensorproof.conformance.core.results import Finding, Outcome, worst
from tensorproof.conformance.suites.base.checker import Checker, Context
from tensorproof.conformance.suites.base.hook import UNDECLARED, Need, with_result
from tensorproof.conformance.suites.packed.compare import INEXACT, Compared
from tensorproof.conformance.suites.packed.layers import HOOK, LayerJudge, cuttable_axes
from tensorproof.generators.cases import Verdict
from tensorproof.generators.packed import PackedLayer
from tensorproof.generators.packed.cases import PackedCase, SchemeCase
from tensorproof.reference.chunking import cut, cut_points
from tensorproof.reference.dtypes.blocks.terms import Array
from tensorproof.reference.packed import read_layer

# What a reader does that has not heard of a scale, or of its new meaning.
OLDER_READINGS = ("scale-inverted", "scale-left-out", "global-scale-left-out", "first-global-scale")


class PackedChecker(Checker[PackedCase]):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._hook = context.hook(HOOK)
        self._layers = LayerJudge(self._hook)

    def applies(self, case: PackedCase) -> bool:
        """A program's result is a file, which no later call can change."""
        return not (case.is_repeated and self.context.worker.profile.is_program)

    def judge(self, case: PackedCase) -> Finding:
        return self._hook.attempt(case, lambda: reason_to_skip(self.context, case) or self._try(case))

    def notes(self, judged: Sequence[tuple[PackedCase, Finding]]) -> Iterator[str]:
        yield from scheme_notes(judged, "packed schemes")
        if inexact := dict.fromkeys(
            case.scheme for case, finding in judged if INEXACT in finding.measurements
        ):
            yield f"within the rule, but not exact: {' '.join(inexact)}"

    def _try(self, case: PackedCase) -> Finding:
        findings = []
        for finding in self._findings(case):
            findings.append(finding)
            if finding.outcome.fails():
                break
        return with_result(worst(sorted(findings, key=lambda it: -it.measurements.get(INEXACT, 0))))

    def _findings(self, case: PackedCase) -> Iterator[Finding]:
        for given in case.layers():
            reply = self._layers.attempt(given, twice=case.is_repeated)
            yield self._judge_reply(case, given, reply)
            if case.is_sliced and isinstance(reply, Compared) and reply.values is not None:
                yield from self._slices(case, given, reply.values)

    def _slices(self, case: PackedCase, given: PackedLayer, whole: Array) -> Iterator[Finding]:
        layer = read_layer(given.tensors, given.config)
        for axis in cuttable_axes(layer):
            for start, stop in _runs(cut_points(layer, axis)):
                label = f"{start}:{stop} along axis {axis} of {given.label}"
                piece = PackedLayer.of(cut(layer, axis, start, stop), label)
                reply = self._layers.attempt(piece)
                if isinstance(reply, Refusal):
                    yield self._hook.judge_refusal(reply, Need.PERMITTED).adding(given=label)
                    continue
                yield self._judge_reply(case, piece, reply)
                if (
                    reply.values is not None
                    and not equal(whole.take(np.arange(start, stop), axis), reply.values).all()
                ):
                    headline = "a slice is rounded otherwise than the whole, though both are within the rule"
                    yield Finding(Outcome.ADVISORY, headline, {"given": label}, piece.as_file())

    def _judge_reply(self, case: PackedCase, given: PackedLayer, reply: Compared | Refusal) -> Finding:
        is_declared = self._hook.is_declared(case.scheme)
        is_optional = case.verdict is Verdict.EITHER
        if isinstance(reply, Refusal) and case.is_excusable:
            reply = Compared(self._hook.judge_refusal(reply, Need.EXPECTED if is_declared else Need.OPTIONAL))
        elif isinstance(reply, Refusal):
            reply = Compared(self._hook.judge_refusal(reply, _need(case), case.scheme))
        elif reply.finding.outcome is Outcome.WRONG_VALUE and (
            case.is_disputed
            or (case.is_unconfirmed and not is_declared)
            or (case.passes_for_older and not is_declared and self._reads_as_older(case, reply))
            or (is_optional and not case.form and reply.values is None)
        ):
            reply = replace(reply, finding=replace(reply.finding, outcome=Outcome.ADVISORY))
        if reply.finding.outcome in (Outcome.PASS, Outcome.UNSUPPORTED):
            return reply.finding
        return self._layers.with_input(given, reply).adding(given=given.label)

    def _reads_as_older(self, case: PackedCase, reply: Compared) -> bool:
        """Whether a wrong result is what comes of not knowing the scheme. Any other is a fault."""
        if case.twin and self.context.finding_of(case.twin).outcome is Outcome.ADVISORY:
            return True
        cause = reply.finding.cause
        return reply.finding.symptom == "shape" or bool(cause and cause.id in OLDER_READINGS)


def reason_to_skip(context: Context, case: SchemeCase) -> Finding | None:
    hook = context.hook(*case.hooks)
    if excuse := hook.excuse(case.scheme):
        return excuse
    if not case.twin:
        return None
    basic = context.finding_of(case.twin)
    # A subject may have another form of a scheme, although it refuses the usual one.
    if case.form and basic.outcome is Outcome.UNSUPPORTED and basic.raised:
        return None
    return hook.gate(case.twin, basic)


def scheme_notes(judged: Sequence[tuple[SchemeCase, Finding]], schemes: str) -> Iterator[str]:
    """What the subject lacks. `schemes` is what to call them."""
    tried = [(case, finding) for case, finding in judged if finding.symptom != UNDECLARED]
    refused = [case for case, finding in tried if finding.outcome is Outcome.UNSUPPORTED]
    lacks = [case.scheme for case in refused if not case.twin]
    has = [case.scheme for case, _ in tried if not case.twin and case.scheme not in lacks]
    if has and len(has) < len(lacks):
        yield f"of the {schemes}, has only: {' '.join(has)}"
    elif lacks:
        yield f"lacks the {schemes}: {' '.join(lacks) if has else 'all that were tried'}"
    if variants := dict.fromkeys(case.variant for case in refused if case.scheme in has):
        yield f"of the {schemes} that it has, refuses some variants: {' '.join(variants)}"


def _need(case: PackedCase) -> Need:
    if case.verdict is Verdict.EITHER:
        return Need.PERMITTED
    if case.twin is None or case.is_feature or case.is_unconfirmed:
        return Need.OPTIONAL
    return Need.EXPECTED


def _runs(points: list[int]) -> list[tuple[int, int]]:
    """The halves, and the shortest run at the second place and at the end."""
    last = len(points) - 1
    pairs = [(0, last // 2), (last // 2, last), (1, 2), (last - 1, last)] if last > 1 else []
    return list(dict.fromkeys((points[start], points[stop]) for start, stop in pairs))


CHECKER = PackedChecker
