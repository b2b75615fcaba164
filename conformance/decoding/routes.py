"""Trying one hook on the inputs of a case, and what its refusals mean."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import replace

from tensorproof.conformance.device.presence import presence
from tensorproof.conformance.device.runtime import wants_device
from tensorproof.conformance.loader import FIRST_CALL_MEMORY
from tensorproof.conformance.outcomes import Finding, Outcome, worst
from tensorproof.conformance.worker.handle import Worker
from tensorproof.conformance.worker.protocol import Limits, Refusal
from tensorproof.generators.cases import Verdict
from tensorproof.generators.catalogue import CATALOGUE
from tensorproof.generators.decode.samples import DTypeCase, Rows
from tensorproof.generators.gguf.builder import QUANTIZED, GgufFile
from tensorproof.generators.safetensors.builder import SafetensorsFile
from tensorproof.reference.records import DType
from tensorproof.reference.tensors import Tensor

# A hook that has only ever hung is not tried on every dtype.
_PATIENCE = 3


class Route(ABC):
    hook: str

    def __init__(self, worker: Worker, seconds: float) -> None:
        self.worker = worker
        self.declares = worker.profile.hooks[self.hook]
        # Any call may be the first for its dtype or shape, and start a compiler, or CUDA itself.
        self.limits = Limits((6 if wants_device(self.declares) else 2) * seconds, FIRST_CALL_MEMORY)
        self._basics: dict[str, Finding] = {}

    @abstractmethod
    def attempt(self, case: DTypeCase, rows: Rows) -> Finding | Refusal: ...

    def skips(self, rows: Rows) -> bool:
        """Whether this input is not for this hook."""
        return False

    def is_required(self, dtype: DType) -> bool:
        return dtype.name in (self.declares.dtypes or ())

    def excuse(self, dtype: DType) -> Finding | None:
        """Why the hook is not called at all. A kernel need not survive a dtype that it never declared."""
        if self.declares.dtypes is not None and not self.is_required(dtype):
            return Finding(Outcome.UNSUPPORTED, f"{dtype.name} is not declared for {self.hook}")
        return presence(self.worker, self.declares).skip

    def judge(self, case: DTypeCase) -> Finding:
        if excuse := self.excuse(case.dtype):
            return excuse
        if case.twin is None:
            self._basics[case.id] = self._given_up() or self._run(case)
            return self._basics[case.id]
        basic = self._basic_of(case)
        if basic.outcome.is_unchecked:
            return basic
        if basic.outcome.fails() and basic.outcome is not Outcome.WRONG_VALUE:
            return Finding(Outcome.BLOCKED, f"{case.twin} ends in {basic.outcome}")
        return self._run(case)

    def _basic_of(self, case: DTypeCase) -> Finding:
        twin = CATALOGUE[case.twin or case.id]
        assert isinstance(twin, DTypeCase)
        return self._basics.get(twin.id) or self.judge(twin)

    def _given_up(self) -> Finding | None:
        outcomes = [it.outcome for it in self._basics.values() if it.outcome is not Outcome.BLOCKED]
        if outcomes == [Outcome.TIMEOUT] * len(outcomes) and len(outcomes) > _PATIENCE:
            return Finding(Outcome.BLOCKED, f"not tried, since {self.hook} has never answered")
        return None

    def _run(self, case: DTypeCase) -> Finding:
        findings = []
        for rows in case.make(case.dtype):
            if self.skips(rows):
                continue
            reply = self.attempt(case, rows)
            finding = self._judge_refusal(case, reply) if isinstance(reply, Refusal) else reply
            findings.append(
                finding
                if finding.outcome is Outcome.PASS
                else finding.adding(given=rows.label, hook=self.hook)
            )
            if finding.outcome.fails():
                break
        finding = worst(findings) if findings else Finding(Outcome.UNSUPPORTED, "strided=False is declared")
        if finding.outcome.is_unchecked:
            return finding
        return replace(finding, execution=presence(self.worker, self.declares).execution)

    def _judge_refusal(self, case: DTypeCase, refusal: Refusal) -> Finding:
        excused = (case.twin is None or refusal.outright) and not self.is_required(case.dtype)
        permitted = excused or case.verdict is Verdict.EITHER
        return refusal.as_finding(Outcome.UNSUPPORTED if permitted else Outcome.REFUSED_VALID)


def judge_by_all(case: DTypeCase, routes: list[Route]) -> Finding:
    """The gravest finding among the hooks that have the dtype."""
    findings = [route.judge(case) for route in routes]
    checked = [finding for finding in findings if not finding.outcome.is_unchecked]
    finding = worst(checked) if checked else findings[0]
    if finding.outcome is Outcome.PASS and not finding.headline:
        hooks = [route.hook for route, it in zip(routes, findings, strict=True) if it.outcome is Outcome.PASS]
        return replace(finding, headline=f"by {' and '.join(hooks)}")
    return finding


def as_file(tensors: Mapping[str, Tensor], gguf: bool) -> bytes:
    return (
        GgufFile(list(tensors.items())).with_keys(QUANTIZED) if gguf else SafetensorsFile(tensors)
    ).build()
