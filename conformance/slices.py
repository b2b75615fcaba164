"""The examiner of `slice_safetensors`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from tensorproof.conformance.compare_tensors import compare_tensor
from tensorproof.conformance.containers import CHANGED_INPUT
from tensorproof.conformance.examiner import Examiner
from tensorproof.conformance.loader import FIRST_CALL_MEMORY, holds
from tensorproof.conformance.outcomes import PASSED, Finding, Outcome, Result, worst
from tensorproof.conformance.worker import loading
from tensorproof.conformance.worker.protocol import Fault, Limits, Refusal
from tensorproof.generators.image import Image
from tensorproof.generators.slices import SliceCase
from tensorproof.reference.dtypes import DTYPES
from tensorproof.reference.slices import Index, slice_tensor
from tensorproof.reference.tensors import Tensor
from tensorproof.reference.text import counted

_HOOK = "slice_safetensors"


class SliceExaminer(Examiner[SliceCase]):
    def judge(self, case: SliceCase) -> Finding:
        if gate := self.gate(case):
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

    def notes(self, results: Sequence[Result]) -> Iterator[str]:
        refused = [it.id for it in results if it.outcome is Outcome.UNSUPPORTED]
        if kinds := [it.removeprefix("slice.") for it in refused if not it.startswith("slice.dtype.")]:
            yield f"{_HOOK} refuses some or all of: {' '.join(kinds)}"

    def _judge_one(self, case: SliceCase, image: Image, path: Path, name: str, index: Index) -> Finding:
        worker = self.context.worker
        declares = worker.profile.hooks[_HOOK]
        reply = worker.call(
            Limits(2 * self.context.seconds, FIRST_CALL_MEMORY), loading.cut, path, name, index
        )
        if isinstance(reply, Refusal):
            if case.verdict.is_invalid:
                return PASSED
            required = case.twin is None and case.dtype in (declares.dtypes or ())
            return reply.as_finding(Outcome.REFUSED_VALID if required else Outcome.UNSUPPORTED)
        if isinstance(reply, Fault):
            return reply.finding
        if case.verdict.is_invalid:
            return Finding(
                Outcome.ACCEPTED_INVALID, f"a result of shape {list(reply.shape)} came for no such element"
            )
        whole = image.expected.tensors[name]
        finding = compare_tensor(name, slice_tensor(whole, index), reply, declares, image)
        if finding.outcome is Outcome.WRONG_VALUE and (cause := _cause(whole, index, reply)):
            finding = finding.adding(cause=cause)
        return replace(finding, loaded=True)


def spelled(index: Index) -> str:
    def part(it: slice) -> str:
        numbers = (it.start, it.stop) if it.step is None else (it.start, it.stop, it.step)
        return ":".join("" if number is None else str(number) for number in numbers)

    return ", ".join(part(it) if isinstance(it, slice) else str(it) for it in index) or "()"


def _cause(whole: Tensor, index: Index, got: Tensor) -> str:
    if DTYPES[whole.dtype].bits < 8:
        return ""
    ranges = [isinstance(it, slice) for it in index]
    misreadings: dict[str, Index] = {
        "the step is ignored": tuple(
            slice(it.start, it.stop) if isinstance(it, slice) else it for it in index
        ),
        "an integer keeps its axis": tuple(
            it if isinstance(it, slice) else slice(it, it + 1 or None) for it in index
        ),
        "a stop of 0 is taken as no stop": tuple(
            slice(it.start, it.stop or None, it.step) if isinstance(it, slice) else it for it in index
        ),
        "only the first axis is sliced": index[:1] if all(ranges) else index,
    }
    results = {cause: slice_tensor(whole, other) for cause, other in misreadings.items()}
    return next((cause for cause, it in results.items() if (it.shape, it.data) == (got.shape, got.data)), "")


EXAMINER = SliceExaminer
