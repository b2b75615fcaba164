"""The checker of `save_safetensors` and `save_gguf`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from tensorproof.conformance.compare.checkpoints import compare_checkpoint
from tensorproof.conformance.core.replies import Fault, Refusal
from tensorproof.conformance.core.results import PASSED, Cause, Finding, Outcome, worst
from tensorproof.conformance.core.work import REAL_HEADER
from tensorproof.conformance.suites.base.checker import Checker
from tensorproof.conformance.suites.base.hook import Hook, Need
from tensorproof.conformance.suites.loaders.leaks import judge_leaks, leak_notes
from tensorproof.conformance.suites.loaders.loader import holds
from tensorproof.conformance.suites.writers import tasks
from tensorproof.conformance.suites.writers.written import judge_written
from tensorproof.generators.builders.gguf import ARCHITECTURE, GgufFile
from tensorproof.generators.builders.image import Expected
from tensorproof.generators.builders.safetensors import SafetensorsFile
from tensorproof.generators.cases import GGUF, SAFETENSORS, Verdict
from tensorproof.generators.writers.cases import serial_job
from tensorproof.generators.writers.jobs import Job, WriterCase, ordinary
from tensorproof.generators.writers.views import STEPS
from tensorproof.reference.declares import Declares
from tensorproof.reference.dtypes.table import DTYPES
from tensorproof.reference.storage.atomic import is_out_of_space

_LARGEST_FILE = 2**28
_IN_PLACE = Cause(
    "rewritten-in-place",
    "the file is rewritten in place while it is mapped; write another file and rename it",
)


class WriterChecker(Checker[WriterCase]):
    def applies(self, case: WriterCase) -> bool:
        """Not if the subject's array library has no such view, or the subject no loader of its own."""
        if self.context.worker.profile.is_program:
            # It is given dense copies, so such a case would pass unchecked.
            return not (case.is_about_views or case.shares_memory or _is_mapped(case))
        if case.situation == "over-loaded":
            return case.container.hook in self.context.worker.profile.hooks
        if not case.is_about_views:
            return True
        steps = [STEPS[it.view] for job in case.jobs() for it in job.tensors.values()]
        return all(it.torch if self._declares(case).arrays == "torch" else it.numpy for it in steps)

    def judge(self, case: WriterCase) -> Finding:
        return self._hook(case).attempt(case, lambda: self._try(case))

    def _try(self, case: WriterCase) -> Finding:
        hook = self._hook(case)
        if skip := hook.presence.skip:
            return skip
        if not self.applies(case):
            return Finding(
                Outcome.UNSUPPORTED, "the subject lacks the loader or the kind of array that this needs"
            )
        if case.twin and (gate := hook.gate(case.twin, self.context.finding_of(case.twin))):
            return gate
        if case.situation == "repeated":
            return judge_leaks(hook, lambda number: self._save_and_drop(case, number), _need(case))
        findings: list[Finding] = []
        for job in case.jobs():
            if job.filler and (skip := self._skip_without_room(job)):
                return skip
            if case.container is GGUF:
                job = replace(job, metadata=dict([ARCHITECTURE]) | dict(job.metadata or {}))
            with self.context.worker.folder() as folder:
                findings.append(
                    self._judge_job(case, job, folder / f"model.{case.extension}").adding(given=job.label)
                )
                if findings[-1].outcome.fails() or not findings[-1].loaded:
                    # A writer may have removed the file that did not fit.
                    self.context.worker.require_room(_size_of(job))
            if findings[-1].outcome.fails() or not findings[0].loaded:
                break
        return replace(worst(findings), loaded=findings[0].loaded)

    def notes(self, judged: Sequence[tuple[WriterCase, Finding]]) -> Iterator[str]:
        yield from leak_notes([finding for _, finding in judged])
        refused = [case for case, finding in judged if finding.outcome is Outcome.UNSUPPORTED]
        for container in (SAFETENSORS, GGUF):
            lacking = {case.dtype for case in refused if case.container is container}
            if dtypes := [name for name in DTYPES if name in lacking]:
                yield f"unsupported by save_{container.name}: {' '.join(dtypes)}"

    def _skip_without_room(self, job: Job) -> Finding | None:
        """A full disk would refuse in the writer's place. It need not end a run whose other files fit."""
        try:
            self.context.worker.require_room(job.filler + _size_of(job))
        except OSError as error:
            if not is_out_of_space(error):
                raise
            return Finding(
                Outcome.SKIPPED, f"no room for {job.filler:,} bytes; TMPDIR says where: {error.strerror}"
            )
        return None

    def _hook(self, case: WriterCase) -> Hook:
        return self.context.hook(case.hooks[0])

    def _declares(self, case: WriterCase) -> Declares:
        return self._hook(case).declares

    def _save(self, case: WriterCase, job: Job, path: Path) -> tasks.Saved | Refusal | Fault:
        origin = {"over-mapped": "mapped", "over-loaded": "loaded"}.get(case.situation, "")
        hook = self._hook(case)
        work = REAL_HEADER if case.is_real_size else hook.work
        return hook.call(work, tasks.save, hook.name, path, job, hook.declares, origin)

    def _save_and_drop(self, case: WriterCase, number: int) -> object:
        with self.context.worker.folder() as folder:
            return self._save(case, serial_job(case.container, number), folder / f"model.{case.extension}")

    def _judge_job(self, case: WriterCase, job: Job, path: Path) -> Finding:
        if old := _old_file(case, job):
            path.write_bytes(old)
        inode = path.stat().st_ino if _is_mapped(case) else None
        reply = self._save(case, job, path)
        cause = _IN_PLACE if path.exists() and path.stat().st_ino == inode else None
        if isinstance(reply, Refusal):
            finding = self._hook(case).judge_refusal(reply, _need(case), case.dtype or "")
            if old and not holds(path, old) and finding.outcome is not Outcome.ADAPTER_ERROR:
                outcome = Outcome.WRONG_VALUE if _is_mapped(case) else Outcome.ADVISORY
                lost = Finding(outcome, "the save failed, and the old file is lost", {"error": reply.message})
                return replace(lost, symptom="old-file-lost").because(cause)
            if case.objection and finding.outcome is Outcome.UNSUPPORTED and not reply.outright:
                return Finding(Outcome.ADVISORY, case.objection, {"error": reply.message})
            return finding
        if isinstance(reply, Fault):
            finding = reply.finding
        elif not path.is_file() or path.stat().st_size > _LARGEST_FILE:
            return Finding(
                Outcome.WRONG_VALUE,
                "saving succeeded, but no file of a fitting size is at the path",
                symptom="no-file",
            )
        else:
            finding = self._judge_saved(case, job, path, reply)
        return finding if finding.outcome is Outcome.PASS else finding.because(cause)

    def _judge_saved(self, case: WriterCase, job: Job, path: Path, reply: tasks.Saved) -> Finding:
        data = path.read_bytes()
        declares = self._declares(case)
        if (
            case.situation == "over-loaded"
            and self.context.worker.profile.hooks[case.container.hook].pads_rank
        ):
            declares = replace(declares, pads_rank=True)
        findings = [
            judge_written(data, case.container, job, declares),
            _judge_inputs(case, job, reply),
        ]
        if case.situation == "twice":
            path.unlink()
            if isinstance(self._save(case, job, path), tasks.Saved) and not holds(path, data):
                findings.append(Finding(Outcome.ADVISORY, "saving the same input twice gave different bytes"))
        finding = worst(findings)
        return replace(finding, loaded=True, input=None if job.filler else data)


def _need(case: WriterCase) -> Need:
    if case.verdict is Verdict.REJECT or case.situation == "over-refused":
        return Need.INVALID
    if case.dtype:
        return Need.OPTIONAL
    return Need.EXPECTED if case.verdict is Verdict.OPTIONAL else Need.PERMITTED


def _size_of(job: Job) -> int:
    return sum(len(source.base.data) for source in job.tensors.values())


def _is_mapped(case: WriterCase) -> bool:
    return case.situation in ("over-mapped", "over-loaded")


def _old_file(case: WriterCase, job: Job) -> bytes:
    if not case.situation.startswith("over-"):
        return b""
    sources = (
        list(job.tensors.items())[1:] if _is_mapped(case) else [("old", ordinary("old", shape=(64, 64)))]
    )
    tensors = {name: source.base for name, source in sources}
    return (GgufFile(list(tensors.items())) if case.container is GGUF else SafetensorsFile(tensors)).build()


def _judge_inputs(case: WriterCase, job: Job, reply: tasks.Saved) -> Finding:
    want = Expected({name: source.values for name, source in job.tensors.items()})
    # A loader's own habits are not the writer's fault.
    finding = compare_checkpoint(want, reply.afterwards, Declares(pads_rank=True, widens=["F32"]), b"")
    if not finding.outcome.fails():
        return PASSED
    # The caller who maps a file on their own has asked for that, and the new file is right.
    outcome = Outcome.ADVISORY if case.situation == "over-mapped" else Outcome.WRONG_VALUE
    return replace(finding, outcome=outcome, headline=f"the save changed the caller's {finding.headline}")


CHECKER = WriterChecker
