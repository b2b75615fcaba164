"""The checker of `slice_safetensors`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from tensorproof.conformance.compare.tensors import compare_tensor
from tensorproof.conformance.core.replies import Fault, Refusal
from tensorproof.conformance.core.results import Cause, Finding, Outcome, worst
from tensorproof.conformance.suites.base.checker import Checker
from tensorproof.conformance.suites.base.hook import Need
from tensorproof.conformance.suites.loaders import tasks
from tensorproof.conformance.suites.loaders.containers import CHANGED_INPUT
from tensorproof.conformance.suites.loaders.loader import holds
from tensorproof.generators.builders.image import Image
from tensorproof.generators.loaders.slices import SliceCase
from tensorproof.reference.dtypes.table import DTYPES
from tensorproof.reference.safetensors.slices import Index, slice_tensor
from tensorproof.reference.tensors import Tensor
from tensorproof.reference.text import counted

_HOOK = "slice_safetensors"


class SliceChecker(Checker[SliceCase]):
    def judge(self, case: SliceCase) -> Finding:
        return self.context.hook(_HOOK).attempt(case, lambda: self._try(case))

    def notes(self, judged: Sequence[tuple[SliceCase, Finding]]) -> Iterator[str]:
        refused = [case for case, finding in judged if finding.outcome is Outcome.UNSUPPORTED]
        if kinds := [case.kind for case in refused if case.kind]:
            yield f"{_HOOK} refuses some or all of: {' '.join(kinds)}"

    def _try(self, case: SliceCase) -> Finding:
        hook = self.context.hook(_HOOK)
        if case.twin and (gate := hook.gate(case.twin, self.context.finding_of(case.twin))):
            return gate
        image, findings = case.file(), []
        with self.context.worker.file(image, case.extension) as path:
            for name, index in case.requests():
                shape = list(image.expected.tensors[name].shape)
                finding = self._judge_one(case, image, path, name, index)
                findings.append(finding.adding(index=f"{name}[{spelled(index)}], of shape {shape}"))
                if finding.outcome.is_loss:
                    return replace(findings[-1], input=image)
            finding = worst(findings) if holds(path, image) else CHANGED_INPUT
        if finding.outcome is Outcome.PASS:
            return Finding(Outcome.PASS, counted(len(findings), "slice"), loaded=True)
        alike = sum(it.outcome is finding.outcome for it in findings)
        right = sum(it.outcome is Outcome.PASS for it in findings)
        sweep = f"{alike:,} of {counted(len(findings), 'slice')} end this way, and {right:,} are right"
        return replace(finding, input=image).adding(sweep=sweep)

    def _judge_one(self, case: SliceCase, image: Image, path: Path, name: str, index: Index) -> Finding:
        hook = self.context.hook(_HOOK)
        reply = hook.call(hook.work, tasks.cut, path, name, index)
        if isinstance(reply, Refusal):
            return hook.judge_refusal(reply, _need(case), case.dtype)
        if isinstance(reply, Fault):
            return reply.finding
        if case.verdict.is_invalid:
            return Finding(
                Outcome.ACCEPTED_INVALID, f"a result of shape {list(reply.shape)} came for no such element"
            )
        whole = image.expected.tensors[name]
        finding = compare_tensor(name, slice_tensor(whole, index), reply, hook.declares, image)
        if finding.outcome is Outcome.WRONG_VALUE:
            finding = finding.because(_cause(whole, index, reply))
        return replace(finding, loaded=True)


def _need(case: SliceCase) -> Need:
    if case.verdict.is_invalid:
        return Need.INVALID
    return Need.PERMITTED if case.twin else Need.OPTIONAL


def spelled(index: Index) -> str:
    def part(it: slice) -> str:
        numbers = (it.start, it.stop) if it.step is None else (it.start, it.stop, it.step)
        return ":".join("" if number is None else str(number) for number in numbers)

    return ", ".join(part(it) if isinstance(it, slice) else str(it) for it in index) or "()"


def _cause(whole: Tensor, index: Index, got: Tensor) -> Cause | None:
    if DTYPES[whole.dtype].bits < 8:
        return None
    ranges = [isinstance(it, slice) for it in index]
    misreadings: dict[Cause, Index] = {
        Cause("step-ignored", "the step is ignored"): tuple(
            slice(it.start, it.stop) if isinstance(it, slice) else it for it in index
        ),
        Cause("axis-kept", "an integer keeps its axis"): tuple(
            it if isinstance(it, slice) else slice(it, it + 1 or None) for it in index
        ),
        Cause("zero-stop", "a stop of 0 is taken as no stop"): tuple(
            slice(it.start, it.stop or None, it.step) if isinstance(it, slice) else it for it in index
        ),
        Cause("first-axis-only", "only the first axis is sliced"): index[:1] if all(ranges) else index,
    }
    results = {cause: slice_tensor(whole, other) for cause, other in misreadings.items()}
    return next(
        (cause for cause, it in results.items() if (it.shape, it.data) == (got.shape, got.data)), None
    )


CHECKER = SliceChecker
