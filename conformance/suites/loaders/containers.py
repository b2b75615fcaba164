"""Judging a loader on generated files."""

from collections.abc import Callable, Collection
from dataclasses import replace

from tensorproof.conformance.arrays.snapshot import Snapshot
from tensorproof.conformance.compare.checkpoints import compare_checkpoint
from tensorproof.conformance.compare.tensors import is_decoded
from tensorproof.conformance.core.replies import Fault, Refusal
from tensorproof.conformance.core.results import ASPECTS, PASSED, Cause, Finding, Outcome, worst
from tensorproof.conformance.suites.base.hook import Need
from tensorproof.conformance.suites.loaders.loader import Attempt, Loader
from tensorproof.generators.cases import Case, FileCase, Sample, Verdict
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

    def judge_sample(self, case: Case, sample: Sample, needs_data: bool = False) -> Finding:
        is_real_size = isinstance(case, FileCase) and case.is_real_size
        attempt = self.loader.load([sample.data], case.verdict.is_valid, is_real_size)
        finding = self._judge_attempt(case, sample, attempt, needs_data)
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
            findings.append(self.judge_sample(case, sample, case.needs_data))
            if findings[-1].outcome.is_loss:
                return findings[-1]
        finding = worst(findings)
        if len(findings) == 1 or not finding.outcome.fails():
            return finding
        alike = sum(other.outcome is finding.outcome for other in findings)
        return finding.adding(sweep=f"{alike:,} of {counted(len(findings), 'file')} end this way")

    def _judge_attempt(self, case: Case, sample: Sample, attempt: Attempt, needs_data: bool) -> Finding:
        reply = attempt.reply
        if isinstance(reply, Fault) and (reply.outcome.is_loss or reply.outcome is Outcome.SKIPPED):
            return reply.finding
        if attempt.changed is not None:
            return CHANGED_INPUT
        if isinstance(reply, Refusal):
            return self._judge_refusal(case, sample, reply)
        if case.verdict.is_invalid:
            return self._judge_acceptance(case, reply, needs_data)
        if isinstance(reply, Fault):
            return reply.finding
        return self._compare(sample, reply)

    def _compare(self, sample: Sample, got: Snapshot) -> Finding:
        if self.loader.is_blind:
            return replace(PASSED, loaded=True, aspects=dict.fromkeys(ASPECTS, False))
        aspects = {"tensors": True, "data": not self.loader.declares.header_only}
        if sample.expected.metadata:
            aspects["metadata"] = got.metadata is not None
        file = sample.data if isinstance(sample.data, bytes) else b""
        finding = compare_checkpoint(sample.expected, got, self.loader.declares, file)
        pairs = [
            (it, got.tensors[name]) for name, it in sample.expected.tensors.items() if name in got.tensors
        ]
        decoded = any(is_decoded(*pair) for pair in pairs) and not self.loader.declares.header_only
        return replace(
            finding, loaded=finding.outcome is not Outcome.ADAPTER_ERROR, decoded=decoded, aspects=aspects
        )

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

    def _judge_acceptance(self, case: Case, reply: Snapshot | Fault, needs_data: bool) -> Finding:
        if needs_data and self.loader.declares.header_only:
            return Finding(Outcome.UNSUPPORTED, "a header_only reader need not notice this")
        got = (
            reply.message
            if isinstance(reply, Fault)
            else "exit code 0"
            if self.loader.is_blind
            else _describe(reply)
        )
        if case.verdict is Verdict.STRICT:
            return Finding(Outcome.LENIENT, "loaded a file that the format forbids", {"got": got})
        return Finding(Outcome.ACCEPTED_INVALID, "loaded a broken file without an error", {"got": got})

    def _judge_replaced(self, case: FileCase) -> Finding:
        old, new = case.samples()
        assert isinstance(old.data, bytes)
        assert isinstance(new.data, bytes)
        attempt = self.loader.load_replaced(old.data, new.data)
        finding = replace(self._judge_attempt(case, new, attempt, needs_data=False), input=new.data)
        if not finding.outcome.fails() or not isinstance(attempt.reply, Snapshot):
            return finding
        is_stale = self._compare(old, attempt.reply).outcome is Outcome.PASS
        return finding.because(_STALE if is_stale else None)

    def _judge_reload(self, case: FileCase) -> Finding:
        first, second = case.samples()
        attempt = self.loader.load([first.data, second.data], valid=True)
        if attempt.changed is not None or not isinstance(attempt.reply, tuple):
            return replace(self._judge_attempt(case, first, attempt, needs_data=False), input=first.data)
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
    shown = [
        f"{brief(name)} {it.dtype[:20]} {brief(list(it.shape))}" for name, it in list(got.tensors.items())[:3]
    ]
    more = f" and {len(got.tensors) - 3:,} more" if len(got.tensors) > 3 else ""
    return ", ".join(shown) + more if shown else "no tensors"
