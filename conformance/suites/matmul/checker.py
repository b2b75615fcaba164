"""The checker of `linear` and `linear_packed`."""

from collections.abc import Iterator, Sequence

from tensorproof.conformance.arrays.device import wants_device
from tensorproof.conformance.core.results import Finding, Outcome
from tensorproof.conformance.suites.base.checker import Checker, Context
from tensorproof.conformance.suites.base.hook import UNDECLARED
from tensorproof.conformance.suites.base.presence import device_excuse, execution_notes
from tensorproof.conformance.suites.matmul.kernel import NMSE, Kernel
from tensorproof.conformance.suites.matmul.products import Multiplier
from tensorproof.generators.matmul import sweeps
from tensorproof.generators.matmul.cases import Focus, MatmulCase
from tensorproof.reference.products.arithmetic import arithmetic_of

HOOK_NAMES = ("linear", "linear_packed")


class MatmulChecker(Checker[MatmulCase]):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        hooks = context.worker.profile.hooks
        self._multipliers = {
            hook: context.companion(hook, Multiplier) for hook in HOOK_NAMES if hook in hooks
        }
        self._kernels: dict[str, Kernel] = {}

    def applies(self, case: MatmulCase) -> bool:
        """Of a dtype or scheme that is not declared, only the basic case is listed."""
        multiplier, feature = self._multipliers[case.source.hook], case.source.feature
        declares, declared = multiplier.declares, multiplier.hook.declared
        if case.twin and declared is not None and feature not in declared:
            return False
        # These take seconds each, which is too long to find out by trying.
        if case.is_large:
            return declared is not None
        if case.focus in (Focus.STREAM, Focus.GRAPH):
            return wants_device(declares)
        if case.sweep is sweeps.rounding:
            batches = (1, *declares.from_batch)
            return any(
                arithmetic_of(declares, feature, it, size).group for it in declares.inputs for size in batches
            )
        profile = self.context.worker.profile
        if case.focus is Focus.REPEATS:
            return not profile.starts_anew(case.source.hook)
        # A program is given dense files.
        return not (case.sweep is sweeps.strided and profile.is_program)

    def judge(self, case: MatmulCase) -> Finding:
        multiplier = self._multipliers[case.source.hook]
        if case.source.feature not in self._kernels:
            self._kernels[case.source.feature] = Kernel(multiplier, case.source)
        kernel = self._kernels[case.source.feature]
        return multiplier.hook.attempt(case, lambda: self._reason_to_skip(case) or kernel.judge(case))

    def notes(self, judged: Sequence[tuple[MatmulCase, Finding]]) -> Iterator[str]:
        yield from execution_notes("matrix products", [finding for _, finding in judged])
        basics = [
            (case, finding) for case, finding in judged if not case.twin and finding.symptom != UNDECLARED
        ]
        lacks = [case.source.feature for case, finding in basics if finding.outcome is Outcome.UNSUPPORTED]
        has = [case.source.feature for case, _ in basics if case.source.feature not in lacks]
        if has and len(has) < len(lacks):
            yield f"multiplies only by: {' '.join(has)}"
        elif lacks:
            yield f"does not multiply by: {' '.join(lacks) if has else 'any that was tried'}"
        refused = (
            case for case, finding in judged if finding.outcome is Outcome.UNSUPPORTED and finding.raised
        )
        if variants := dict.fromkeys(case.variant for case in refused if case.source.feature in has):
            yield f"refuses some or all products of the cases: {' '.join(variants)}"
        if errors := [
            (it.measurements[NMSE], case.source.feature) for case, it in judged if NMSE in it.measurements
        ]:
            ends = dict.fromkeys(f"{error:.2g} ({feature})" for error, feature in (min(errors), max(errors)))
            yield f"NMSE of products on gaussian activations: {' to '.join(ends)}"

    def _reason_to_skip(self, case: MatmulCase) -> Finding | None:
        hook = self._multipliers[case.source.hook].hook
        if excuse := hook.excuse(case.source.feature):
            return excuse
        if not case.twin:
            return None
        is_for_device = case.focus in (Focus.STREAM, Focus.GRAPH)
        if is_for_device and (excuse := device_excuse(hook.declares, case.focus is Focus.GRAPH)):
            return excuse
        if case.sweep is sweeps.strided and not hook.declares.strided:
            return Finding(Outcome.UNSUPPORTED, "strided=False is declared")
        basic = self.context.finding_of(case.twin)
        if basic.outcome is Outcome.ADVISORY:
            return Finding(Outcome.UNSUPPORTED, f"it reads {case.source.feature} as another scheme")
        # There, wrong values would be blamed on the stream, on another call, or on a dispute.
        must_be_right = case.focus not in (Focus.VALUES, Focus.SHAPES)
        return hook.gate(case.twin, basic, must_be_right)


CHECKER = MatmulChecker
