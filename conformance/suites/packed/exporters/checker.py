"""The checker of `quantize_packed`."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace

from tensorproof.conformance.compare.quantized.verdict import quality_notes
from tensorproof.conformance.core.replies import Fault, Refusal, SetupError
from tensorproof.conformance.core.results import Finding, Outcome, worst
from tensorproof.conformance.suites.base.checker import Checker, Context
from tensorproof.conformance.suites.base.hook import Need, with_result
from tensorproof.conformance.suites.base.presence import execution_notes
from tensorproof.conformance.suites.packed.checker import OLDER_READINGS, reason_to_skip, scheme_notes
from tensorproof.conformance.suites.packed.exporters.tasks import call_exporter
from tensorproof.conformance.suites.packed.exporters.verdict import MISFIT, judge_exported
from tensorproof.generators.builders.safetensors import SafetensorsFile
from tensorproof.generators.cases import Verdict
from tensorproof.generators.packed.cases import may_pass_for_another
from tensorproof.generators.packed.dialects import DIALECTS
from tensorproof.generators.packed.exports import ExportCase, Job
from tensorproof.reference.declares import PRECISIONS
from tensorproof.reference.dtypes.plain import numpy_type, rounded
from tensorproof.reference.packed.arrays import as_tensor
from tensorproof.reference.products.arithmetic import declared_by_scheme

HOOK = "quantize_packed"
# What an interpreter quantizes, with a search for each scale.
_WEIGHTS_PER_SECOND = 2**12


class ExportChecker(Checker[ExportCase]):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._hook = context.hook(HOOK)
        declares = self._hook.declares
        # A declaration that it shares with a product may name FP8 activations.
        self._dtypes = [dtype for dtype in declares.inputs if dtype in PRECISIONS] or ["F32"]
        try:
            for field in ("compute", "compensates_error"):
                declared_by_scheme(declares, field, feature="", input_type="")
        except ValueError as error:
            raise SetupError(f"Declares: {error}") from None

    def judge(self, case: ExportCase) -> Finding:
        return self._hook.attempt(case, lambda: reason_to_skip(self.context, case) or self._try(case))

    def notes(self, judged: Sequence[tuple[ExportCase, Finding]]) -> Iterator[str]:
        yield from execution_notes("exporting", [finding for _, finding in judged])
        yield from scheme_notes(judged, "schemes to export")
        yield from quality_notes((case.scheme, finding) for case, finding in judged if case.twin is None)

    def _try(self, case: ExportCase) -> Finding:
        findings = []
        for job in case.jobs():
            for dtype in self._dtypes:
                findings.append(self._judge_job(case, replace(job, weight=rounded(job.weight, dtype)), dtype))
                if findings[-1].outcome.fails():
                    return with_result(findings[-1])
        checked = [finding for finding in findings if not finding.outcome.is_unchecked]
        # What it took is evidence that it has the scheme, but a refusal is still listed.
        return replace(worst(findings), loaded=bool(checked))

    def _judge_job(self, case: ExportCase, job: Job, dtype: str) -> Finding:
        hook, weight = self._hook, job.weight.astype(numpy_type(dtype))
        work = replace(hook.work, seconds=weight.size // _WEIGHTS_PER_SECOND)
        codes, is_basic = weight.view(f"u{weight.itemsize}"), case.twin is None
        reply = hook.call(work, call_exporter, codes, dtype, job.config, hook.declares, is_basic)
        if isinstance(reply, Refusal):
            finding = hook.judge_refusal(reply, _need(case), case.scheme)
        elif isinstance(reply, Fault):
            finding = reply.finding
        elif reply.trespass:
            finding = Finding(Outcome.WRONG_VALUE, reply.trespass, symptom="trespass")
        elif case.verdict is Verdict.EITHER and reply.tensors == {"weight": as_tensor(weight)}:
            finding = Finding(
                Outcome.UNSUPPORTED, "it leaves the weight unquantized, as a model's config may"
            )
        else:
            finding = judge_exported(job, dtype, reply.tensors, hook.declares, names_rule=is_basic)
            finding = self._excused(case, replace(finding, execution=hook.presence.execution))
        if finding.outcome is Outcome.PASS:
            return finding
        file = SafetensorsFile({"weight": as_tensor(weight)}, {"config": json.dumps(job.config)})
        saved = None if finding.outcome is Outcome.UNSUPPORTED else bytes(file.build())
        return replace(finding, input=saved).adding(given=f"{dtype} {job.label}")

    def _excused(self, case: ExportCase, finding: Finding) -> Finding:
        """An exporter that never claimed a scheme may take its config for that of another."""
        if self._hook.is_declared(case.scheme) or not may_pass_for_another(case.scheme):
            return finding
        is_older = case.scheme in DIALECTS and finding.cause and finding.cause.id in OLDER_READINGS
        if finding.symptom == MISFIT or is_older:
            return Finding(Outcome.UNSUPPORTED, f"it writes another convention: {finding.headline}")
        return finding


def _need(case: ExportCase) -> Need:
    if case.verdict is Verdict.EITHER:
        return Need.PERMITTED
    return Need.EXPECTED if case.twin else Need.OPTIONAL


CHECKER = ExportChecker
