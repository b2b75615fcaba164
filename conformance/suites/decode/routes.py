"""Trying one hook on the inputs of a case, and what its refusals mean."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Iterable, Mapping
from contextlib import closing
from dataclasses import replace
from itertools import filterfalse

from tensorproof.conformance.core.replies import Refusal
from tensorproof.conformance.core.results import Finding, Outcome, worst
from tensorproof.conformance.suites.base.checker import Context
from tensorproof.conformance.suites.base.hook import Need, with_result
from tensorproof.generators.builders.gguf import QUANTIZED, GgufFile
from tensorproof.generators.builders.safetensors import SafetensorsFile
from tensorproof.generators.cases import Verdict
from tensorproof.generators.catalogue import CATALOGUE
from tensorproof.generators.decode.samples import DTypeCase, Rows
from tensorproof.reference.dtypes.records import DType
from tensorproof.reference.tensors import Tensor

Attempts = Generator[tuple[Rows, Finding | Refusal], None, None]


class Route(ABC):
    """One way to put the inputs of a case through a hook."""

    hook_name: str

    def __init__(self, context: Context) -> None:
        self.hook = context.hook(self.hook_name)
        self.declares = self.hook.declares

    @abstractmethod
    def attempt(self, case: DTypeCase, rows: Rows) -> Finding | Refusal: ...

    def attempts(self, case: DTypeCase, inputs: Iterable[Rows]) -> Attempts:
        """Try each input in turn. The hook is not called after the one at which the caller stops."""
        for rows in inputs:
            yield rows, self.attempt(case, rows)

    def skips(self, rows: Rows) -> bool:
        """Whether this input is not for this hook."""
        return False

    def excuse(self, dtype: DType) -> Finding | None:
        """Say why the hook is not called at all."""
        return self.hook.excuse(dtype.name)

    def need(self, case: DTypeCase) -> Need:
        if case.verdict is Verdict.EITHER:
            return Need.PERMITTED
        return Need.EXPECTED if case.twin else Need.OPTIONAL

    def judge(self, case: DTypeCase) -> Finding:
        return self.hook.attempt(case, lambda: self.reason_to_skip(case) or self._run(case))

    def reason_to_skip(self, case: DTypeCase) -> Finding | None:
        if excuse := self.excuse(case.dtype):
            return excuse
        return self.hook.gate(case.twin, self.basic(case.twin)) if case.twin else None

    def basic(self, case_id: str) -> Finding:
        """This hook's own finding on a basic case, which other hooks may pass."""
        case = CATALOGUE[case_id]
        assert isinstance(case, DTypeCase)
        return self.hook.basics.get(case_id) or self.judge(case)

    def _run(self, case: DTypeCase) -> Finding:
        findings = []
        with closing(self.attempts(case, filterfalse(self.skips, case.make(case.dtype)))) as attempts:
            for rows, finding in attempts:
                if isinstance(finding, Refusal):
                    finding = self.hook.judge_refusal(finding, self.need(case), case.dtype.name)
                findings.append(
                    finding if finding.outcome is Outcome.PASS else finding.adding(given=rows.label)
                )
                if finding.outcome.fails():
                    break
        finding = worst(findings) if findings else Finding(Outcome.UNSUPPORTED, "strided=False is declared")
        if finding.outcome.is_unchecked:
            return finding
        return replace(with_result(finding), execution=self.hook.presence.execution)


def judge_by_all(case: DTypeCase, routes: list[Route]) -> Finding:
    """The gravest finding among the hooks that have the dtype."""
    findings = [route.judge(case) for route in routes]
    checked = [finding for finding in findings if not finding.outcome.is_unchecked]
    finding = worst(checked) if checked else findings[0]
    if finding.outcome is Outcome.PASS and not finding.headline:
        finding = replace(finding, headline=f"by {' and '.join(passed.hook for passed in checked)}")
    return replace(finding, by_hook=tuple(findings) if len(findings) > 1 else ())


def as_file(tensors: Mapping[str, Tensor], gguf: bool) -> bytes:
    return (
        GgufFile(list(tensors.items())).with_keys(QUANTIZED) if gguf else SafetensorsFile(tensors)
    ).build()
