"""Judging a loader on generated files."""

from collections.abc import Callable, Collection
from dataclasses import replace

from tensorproof.conformance.arrays.snapshot import Snapshot, odd_fields
from tensorproof.conformance.compare.checkpoints import compare_checkpoint
from tensorproof.conformance.compare.headers import Header, read_headers
from tensorproof.conformance.compare.offsets import has_offset, offset_aspects
from tensorproof.conformance.compare.tensors import is_decoded
from tensorproof.conformance.core.replies import Fault, Refusal
from tensorproof.conformance.core.results import ASPECTS, PASSED, Cause, Finding, Outcome, worst
from tensorproof.conformance.suites.base.hook import Need
from tensorproof.conformance.suites.loaders.listings import (
    compare_listing,
    hidden,
    one_copy_each,
    with_odd_fields_read,
)
from tensorproof.conformance.suites.loaders.loader import Attempt, Loader
from tensorproof.generators.cases import Case, FileCase, Sample, Verdict
from tensorproof.generators.loaders.duties import Duty, duty_of
from tensorproof.reference.tensors import Tensor
from tensorproof.reference.text import brief, counted

MANDATORY_DTYPE = "F32"
CHANGED_INPUT = Finding(
    Outcome.WRONG_VALUE, "the loader changed or removed its input file", symptom="changed-input"
)
_STALE = Cause("stale-file", "these are the contents of the file that was at this path before")
_REUSED = Cause(
    "result-reused", "these results were right when returned; their memory was freed or used again"
)


class ContainerJudge:
    """`finding_of` gives the finding of another case, which it runs at most once."""

    def __init__(self, loader: Loader, finding_of: Callable[[str], Finding]) -> None:
        self.loader = loader
        self.hook = loader.hook
        self._finding_of = finding_of

    def judge(self, case: FileCase) -> Finding:
        if self.loader.is_blind and (case.reloads or case.replaces):
            return Finding(Outcome.UNSUPPORTED, "the command has no {out}")
        twin = self._finding_of(case.twin) if case.twin else None
        judge = (
            self._judge_reload
            if case.reloads
            else self._judge_replaced
            if case.replaces
            else self._judge_samples
        )
        finding = judge(case)
        if case.warns_only and finding.outcome is Outcome.WRONG_VALUE and finding.loaded:
            return replace(finding, outcome=Outcome.ADVISORY)
        if case.twin and twin and finding.outcome is Outcome.PASS:
            return self.hook.discount(finding, case.twin, twin)
        return finding

    def judge_sample(self, case: Case, sample: Sample, duty: Duty = Duty.SAME) -> Finding:
        is_real_size = isinstance(case, FileCase) and case.is_real_size
        attempt = self.loader.load([sample.data], case.verdict.is_valid, is_real_size)
        finding = self._judge_attempt(case, sample, attempt, duty)
        return replace(finding, input=sample.data).adding(file=sample.label)

    def lacking(self, dtypes: Collection[str], case_id: str = "") -> list[str]:
        """Those of the dtypes that the loader need not have, and has not."""
        optional = self._optional(dtypes)
        if not (basics := self._basics_of(optional)):
            return optional
        return [
            dtype for dtype, basic in basics.items() if basic == case_id or not self._finding_of(basic).loaded
        ]

    def judge_valid_refusal(
        self, refusal: Refusal, dtypes: Collection[str], need: Need, case_id: str = ""
    ) -> Finding:
        """A valid file may be refused by a loader that lacks one of its dtypes."""
        if not (lacking := self.lacking(dtypes, case_id)):
            return self.hook.judge_refusal(refusal, need)
        finding = self.hook.judge_refusal(refusal, Need.PERMITTED)
        if finding.outcome.fails():
            return finding
        return replace(finding, headline=f"no {', '.join(lacking)}: {finding.headline}")

    def _basics_of(self, dtypes: Collection[str]) -> dict[str, str]:
        """The id of each dtype's basic case. A subject that loads only sets of files has none."""
        if f"load_{self.loader.format.name}" not in self.loader.worker.profile.hooks:
            return {}
        return {dtype: self.loader.format.dtype_basic(dtype) for dtype in sorted(dtypes)}

    def _optional(self, dtypes: Collection[str]) -> list[str]:
        return sorted(set(dtypes) - {MANDATORY_DTYPE, *(self.loader.declares.dtypes or ())})

    def _judge_samples(self, case: FileCase) -> Finding:
        findings = []
        for sample in case.samples():
            findings.append(self.judge_sample(case, sample, duty_of(case)))
            if findings[-1].outcome.is_loss:
                return findings[-1]
        finding = worst(findings)
        if len(findings) == 1 or not finding.outcome.fails():
            return finding
        alike = sum(other.outcome is finding.outcome for other in findings)
        return finding.adding(sweep=f"{alike:,} of {counted(len(findings), 'file')} end this way")

    def _judge_attempt(self, case: Case, sample: Sample, attempt: Attempt, duty: Duty = Duty.SAME) -> Finding:
        reply = attempt.reply
        if isinstance(reply, Fault) and (reply.outcome.is_loss or reply.outcome is Outcome.SKIPPED):
            return reply.finding
        if attempt.changed is not None:
            return CHANGED_INPUT
        if isinstance(reply, Refusal):
            return self._judge_refusal(case, sample, reply)
        if case.verdict.is_invalid:
            return self._judge_acceptance(case, sample, reply, duty)
        if isinstance(reply, Fault):
            return reply.finding
        if not case.verdict.is_valid:
            return self._compare_disputed(sample, reply, duty)
        finding = self._compare(sample, reply)
        if not self.loader.is_blind:
            self.loader.note_offsets(finding.aspects)
        return finding

    def _compare(self, sample: Sample, got: Snapshot) -> Finding:
        if self.loader.is_blind:
            return replace(PASSED, loaded=True, aspects=dict.fromkeys(ASPECTS, False))
        want = sample.expected
        aspects = {"tensors": True, "data": not self.loader.declares.header_only}
        if want.metadata:
            aspects["metadata"] = got.metadata is not None
        aspects |= offset_aspects(want.tensors, got.tensors)
        file = sample.data if isinstance(sample.data, bytes) else b""
        pairs = [(it, got.tensors[name]) for name, it in want.tensors.items() if name in got.tensors]
        headers = self._headers(sample) if any(has_offset(tensor) for _, tensor in pairs) else ()
        finding = compare_checkpoint(want, got, self.loader.declares, file, headers)
        decoded = any(is_decoded(*pair) for pair in pairs) and not self.loader.declares.header_only
        return replace(
            finding, loaded=finding.outcome is not Outcome.ADAPTER_ERROR, decoded=decoded, aspects=aspects
        )

    def _compare_disputed(self, sample: Sample, got: Snapshot, duty: Duty) -> Finding:
        """The hook kept the contract on the basic file, so an odd field is the library's reading."""
        want = sample.expected
        if duty is Duty.ODD_FIELD:
            got = with_odd_fields_read(got, want, self.loader.declares)
        settled = {name for reading in (want, *want.alternatives) for name in reading.tensors}
        for name, tensor in got.all_tensors:
            if name in settled and (odd := odd_fields(tensor)):
                headline = f"tensor {brief(name)}: {odd[0]}"
                return Finding(Outcome.WRONG_VALUE, headline, symptom="malformed", loaded=True)
        readings = one_copy_each(got) if duty is Duty.REPEATS else [got]
        findings = [self._compare(sample, reading) for reading in readings]
        return min(findings, key=lambda finding: finding.outcome.fails())

    def _headers(self, sample: Sample) -> list[Header]:
        files = [sample.data] if isinstance(sample.data, bytes) else sample.data.files.values()
        return read_headers(self.loader.format.name, (file for file in files if isinstance(file, bytes)))

    def _judge_refusal(self, case: Case, sample: Sample, refusal: Refusal) -> Finding:
        if not case.verdict.is_valid:
            return self.hook.judge_refusal(
                refusal, Need.INVALID if case.verdict.is_invalid else Need.DISPUTED
            )
        is_optional = case.verdict is Verdict.OPTIONAL and self._optional(sample.expected.dtypes)
        need = Need.EXPECTED if is_optional else Need.MANDATORY
        finding = self.judge_valid_refusal(refusal, sample.expected.dtypes, need, case.id)
        for basic_id in self._basics_of(set(sample.expected.dtypes) - {MANDATORY_DTYPE}).values():
            if finding.outcome.fails() and basic_id != case.id and self._finding_of(basic_id).outcome.fails():
                finding = self.hook.discount(finding, basic_id, self._finding_of(basic_id))
        return finding

    def _judge_acceptance(self, case: Case, sample: Sample, reply: Snapshot | Fault, duty: Duty) -> Finding:
        """A reader of headers may list some broken files, if it shows them as they are."""
        accepted = self._accepted(case, reply)
        if not self.loader.declares.header_only or not (duty.excuses or duty is Duty.REPEATS):
            return accepted
        if isinstance(reply, Fault) or self.loader.is_blind:
            return self.loader.excuse(duty) if duty.excuses else accepted
        headers = self._headers(sample)
        if concealment := hidden(reply, headers):
            return accepted.adding(note=f"a header_only reader may list this file as it is: {concealment}")
        finding = compare_listing(reply, headers, self.loader.declares)
        if finding.outcome.fails():
            return finding.adding(note="a header_only reader may list this file, but only as it is")
        return self.loader.excuse(duty) if duty.excuses else Finding(Outcome.PASS, "every copy is listed")

    def _accepted(self, case: Case, reply: Snapshot | Fault) -> Finding:
        if isinstance(reply, Fault):
            got = reply.message
        else:
            got = "exit code 0" if self.loader.is_blind else _describe(reply)
        if case.verdict is Verdict.STRICT:
            return Finding(Outcome.LENIENT, "loaded a file that the format forbids", {"got": got})
        return Finding(Outcome.ACCEPTED_INVALID, "loaded a broken file without an error", {"got": got})

    def _judge_replaced(self, case: FileCase) -> Finding:
        old, new = case.samples()
        assert isinstance(old.data, bytes)
        assert isinstance(new.data, bytes)
        attempt = self.loader.load_replaced(old.data, new.data)
        finding = replace(self._judge_attempt(case, new, attempt), input=new.data)
        if not finding.outcome.fails() or not isinstance(attempt.reply, Snapshot):
            return finding
        is_stale = self._compare(old, attempt.reply).outcome is Outcome.PASS
        return finding.because(_STALE if is_stale else None)

    def _judge_reload(self, case: FileCase) -> Finding:
        first, second = case.samples()
        attempt = self.loader.load([first.data, second.data], valid=True)
        if attempt.changed is not None or not isinstance(attempt.reply, tuple):
            return replace(self._judge_attempt(case, first, attempt), input=first.data)
        moments = (
            "in the first file",
            "in the second file",
            "in the first file, after the second was loaded",
        )
        findings = [
            replace(self._compare(sample, got), input=sample.data).adding(when=moment)
            for sample, got, moment in zip((first, second, first), attempt.reply, moments, strict=True)
        ]
        finding = worst(findings)
        return finding.because(_REUSED) if finding is findings[-1] else finding


def _describe(got: Snapshot) -> str:
    tensors = got.all_tensors
    shown = [f"{brief(name)} {_outline(tensor)}" for name, tensor in tensors[:3]]
    more = f" and {len(tensors) - 3:,} more" if len(tensors) > 3 else ""
    return ", ".join(shown) + more if shown else "no tensors"


def _outline(tensor: Tensor) -> str:
    if odd := odd_fields(tensor):
        return f"({odd[0]})"
    return f"{tensor.dtype[:30]} {brief(list(tensor.shape))}"
