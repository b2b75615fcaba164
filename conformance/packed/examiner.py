"""The examiner of `dequantize_packed`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from tensorproof.conformance.decoding.policy import equal
from tensorproof.conformance.examiner import Context, Examiner
from tensorproof.conformance.outcomes import Finding, Outcome, Result, worst
from tensorproof.conformance.packed.compare import INEXACT, Compared
from tensorproof.conformance.packed.hook import HOOK, Hook, cuttable_axes
from tensorproof.conformance.packed.models import PackedFileCase, judge_checkpoint
from tensorproof.conformance.worker.protocol import Refusal
from tensorproof.generators.cases import Verdict
from tensorproof.generators.packed import PackedLayer
from tensorproof.generators.packed.cases import PackedCase
from tensorproof.reference.blocks.terms import Array
from tensorproof.reference.chunking import cut, cut_points
from tensorproof.reference.packed import SCHEMES, read_layer

# A hook that has only ever hung is not tried on every scheme.
_PATIENCE = 3
_KNOWN_LIMIT = "if this is a known limit, raise tensorproof.Unsupported"


class PackedExaminer(Examiner[PackedCase | PackedFileCase]):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._basics: dict[str, Outcome] = {}
        self._hook = Hook(context.worker, context.seconds)

    def hopeless(self, case: PackedCase | PackedFileCase) -> Finding | None:
        if isinstance(case, PackedFileCase):
            return None
        if excuse := self._hook.excuse(case.scheme):
            return excuse
        if case.twin is None:
            has_only_hung = len(self._basics) > _PATIENCE and set(self._basics.values()) == {Outcome.TIMEOUT}
            return (
                Finding(Outcome.BLOCKED, f"not tried, since {HOOK} has never answered")
                if has_only_hung
                else None
            )
        basic = self.context.finding_of(case.twin)
        if basic.outcome.fails() and basic.outcome is not Outcome.WRONG_VALUE:
            return Finding(Outcome.BLOCKED, f"{case.twin} ends in {basic.outcome}")
        return basic if basic.outcome.is_unchecked else None

    def judge(self, case: PackedCase | PackedFileCase) -> Finding:
        if isinstance(case, PackedFileCase):
            return judge_checkpoint(case, self._hook, self.context)
        findings = []
        for finding in self._findings(case):
            findings.append(finding)
            if finding.outcome.fails():
                break
        finding = worst(sorted(findings, key=lambda it: -it.measurements.get(INEXACT, 0)))
        if case.twin is None:
            self._basics[case.id] = finding.outcome
        return finding

    def notes(self, results: Sequence[Result]) -> Iterator[str]:
        basics = {it.id.removeprefix("packed."): it.outcome for it in results if it.id == it.rule}
        has = [name for name in SCHEMES if basics.get(name, Outcome.UNSUPPORTED) is not Outcome.UNSUPPORTED]
        lacks = [name for name in SCHEMES if name in basics and name not in has]
        if has and len(has) < len(lacks):
            yield f"of the packed schemes, has only: {' '.join(has)}"
        elif lacks:
            yield f"lacks the packed schemes: {' '.join(lacks) if has else 'all that were tried'}"
        if refused := dict.fromkeys(
            it.id.partition("/")[2]
            for it in results
            if it.outcome is Outcome.UNSUPPORTED and it.rule.removeprefix("packed.") in has
        ):
            yield f"of the packed schemes that it has, refuses some variants: {' '.join(refused)}"
        if rules := dict.fromkeys(
            it.rule.removeprefix("packed.") for it in results if INEXACT in it.measurements
        ):
            yield f"within the rule, but not exact: {' '.join(rules)}"

    def _findings(self, case: PackedCase) -> Iterator[Finding]:
        for given in case.layers():
            reply = self._hook.attempt(given, twice=case.is_repeated)
            yield self._judge_reply(case, given, reply)
            if case.is_sliced and isinstance(reply, Compared) and reply.values is not None:
                yield from self._slices(case, given, reply.values)

    def _slices(self, case: PackedCase, given: PackedLayer, whole: Array) -> Iterator[Finding]:
        layer = read_layer(given.tensors, given.config)
        for axis in cuttable_axes(layer):
            for start, stop in _runs(cut_points(layer, axis)):
                label = f"{start}:{stop} along axis {axis} of {given.label}"
                piece = PackedLayer.of(cut(layer, axis, start, stop), label)
                reply = self._hook.attempt(piece)
                if isinstance(reply, Refusal):
                    yield Finding(Outcome.UNSUPPORTED, reply.message).adding(given=label)
                    continue
                yield self._judge_reply(case, piece, reply)
                if (
                    reply.values is not None
                    and not equal(whole.take(np.arange(start, stop), axis), reply.values).all()
                ):
                    headline = "a slice is rounded otherwise than the whole, though both are within the rule"
                    yield Finding(Outcome.ADVISORY, headline, {"given": label}, piece.as_file())

    def _judge_reply(self, case: PackedCase, given: PackedLayer, reply: Compared | Refusal) -> Finding:
        is_declared = case.scheme in self._hook.declared
        is_optional = case.verdict is Verdict.EITHER
        if isinstance(reply, Refusal):
            is_excused = case.twin is None or case.is_feature or case.is_unconfirmed or reply.outright
            outcome = (
                Outcome.UNSUPPORTED
                if is_optional or (is_excused and not is_declared)
                else Outcome.REFUSED_VALID
            )
            advice = _KNOWN_LIMIT if outcome.fails() and not is_declared else ""
            reply = Compared(Finding(outcome, reply.message).adding(note=advice))
        elif reply.finding.outcome is Outcome.WRONG_VALUE and (
            case.is_disputed
            or (case.is_unconfirmed and not is_declared)
            or (is_optional and reply.values is None)
        ):
            reply = replace(reply, finding=replace(reply.finding, outcome=Outcome.ADVISORY))
        if reply.finding.outcome in (Outcome.PASS, Outcome.UNSUPPORTED):
            return reply.finding
        return self._hook.with_input(given, reply).adding(given=given.label)


def _runs(points: list[int]) -> list[tuple[int, int]]:
    """The halves, and the shortest run at the second place and at the end."""
    last = len(points) - 1
    pairs = [(0, last // 2), (last // 2, last), (1, 2), (last - 1, last)] if last > 1 else []
    return list(dict.fromkeys((points[start], points[stop]) for start, stop in pairs))


EXAMINER = PackedExaminer
