"""The checker of loaders and decoders on the user's own model."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from tensorproof.conformance.core.progress import progress_bar
from tensorproof.conformance.core.replies import Fault, Refusal
from tensorproof.conformance.core.results import Finding, Outcome, worst
from tensorproof.conformance.core.stamps import stamps
from tensorproof.conformance.core.work import user_model
from tensorproof.conformance.suites.base.checker import Checker
from tensorproof.conformance.suites.base.hook import Need
from tensorproof.conformance.suites.loaders.containers import CHANGED_INPUT, ContainerJudge
from tensorproof.conformance.suites.loaders.loader import Loader, loader_of
from tensorproof.conformance.suites.user_model import tasks
from tensorproof.conformance.suites.user_model.decoding import judge_decoding
from tensorproof.generators.builders.tree import Tree
from tensorproof.generators.cases import SHARDS, FileCase
from tensorproof.generators.catalogue import CATALOGUE
from tensorproof.generators.user_model.cases import UserFileCase
from tensorproof.reference.errors import InvalidFile
from tensorproof.reference.models import read_model
from tensorproof.reference.safetensors.shards import INDEX, SINGLE
from tensorproof.reference.storage.parts import Model
from tensorproof.reference.text import counted


class ModelChecker(Checker[UserFileCase]):
    def judge(self, case: UserFileCase) -> Finding:
        worker = self.context.worker
        try:
            model = read_model(case.path)
        except (InvalidFile, FileNotFoundError) as error:
            # It was valid when the run began.
            return CHANGED_INPUT.adding(now=str(error))
        if not case.loadable:
            return judge_decoding(case.id, model, self.context)
        container, path = next(it for it in case.loadable if it[0].hook in worker.profile.hooks)
        if container is SHARDS and (name := (model.index or model.parts[0].path).name) not in (INDEX, SINGLE):
            return Finding(
                Outcome.UNSUPPORTED, f"a folder loader need only know {INDEX} and {SINGLE}, not {name}"
            )
        loader = loader_of(self.context, container)
        return loader.hook.attempt(case, lambda: self._load(case, path, loader, model))

    def _load(self, case: UserFileCase, path: Path, loader: Loader, model: Model) -> Finding:
        judge = ContainerJudge(loader, self.context.finding_of)
        dtypes = {tensor.dtype for tensor in model.checkpoint.tensors.values()}
        if self._changes_files(loader, dtypes):
            return CHANGED_INPUT.adding(note="that was another file, so it was not given this one")
        before = stamps(*(part.path for part in model.parts))
        try:
            reply = _compare(case.id, path, loader, model)
        finally:
            # A whole model must not count against the next case's memory.
            loader.worker.discard()
        if stamps(*before) != before:
            loader.has_changed_a_file = True
            return CHANGED_INPUT.adding(note=f"that is your own {case.path}")
        if isinstance(reply, Refusal):
            return _judge_refusal(reply, model, dtypes, judge)
        return reply.finding if isinstance(reply, Fault) else reply

    def _changes_files(self, loader: Loader, dtypes: set[str]) -> bool:
        """Try the loader on files of ours first: the basic one, and one for each of the model's dtypes."""
        container = loader.format
        if not self.context.finding_of(container.basic).outcome.is_loss:
            for dtype in sorted(dtypes):
                case = CATALOGUE[container.dtype_basic(dtype)]
                assert isinstance(case, FileCase)
                data = next(case.samples()).data
                assert isinstance(data, bytes)
                loader.load(
                    [Tree({f"model/{SINGLE}": data}, "model") if container is SHARDS else data], valid=True
                )
        return loader.has_changed_a_file

    def notes(self, judged: Sequence[tuple[UserFileCase, Finding]]) -> Iterator[str]:
        for case, finding in judged:
            if not finding.outcome.fails():
                evidence = (f"{label} {text}" for label, text in finding.evidence.items())
                yield "; ".join([f"{case.id}: {finding.headline}", *evidence])


def _compare(label: str, path: Path, loader: Loader, model: Model) -> Finding | Refusal | Fault:
    size = sum(len(part.file) for part in model.parts)
    work, findings = user_model(size), []
    with progress_bar(label, size) as advance:
        opened = loader.hook.call(work, tasks.open_model, loader.format, path.absolute())
        if isinstance(opened, Refusal | Fault):
            return opened
        if loader.is_blind:
            return Finding(Outcome.UNSUPPORTED, "it was accepted, but the command has no {out}")
        header, names, keys = opened
        loader.gave_tensors, loader.gave_metadata = True, loader.gave_metadata or keys is not None
        for name in names:
            reply = loader.hook.call(work, tasks.compare_one, name, loader.declares)
            if isinstance(reply, Refusal | Fault):
                return reply
            findings.append(reply)
            advance(len(model.checkpoint.tensors[name].data))
        places = loader.hook.call(work, tasks.compare_places)
    if isinstance(places, Refusal | Fault):
        return places
    loader.note_offsets(places.aspects)
    return replace(_sum_up(worst([header, places]), findings, keys or 0), aspects=places.aspects)


def _sum_up(header: Finding, tensors: Sequence[Finding], keys: int) -> Finding:
    finding = worst([*tensors, header] if header.outcome is Outcome.PASS else [header, *tensors])
    if finding.outcome is Outcome.PASS and not tensors and not keys:
        return Finding(Outcome.UNSUPPORTED, "it has no tensors, and the loader gave no metadata to compare")
    if finding.outcome is Outcome.PASS:
        compared = counted(len(tensors), "tensor") if tensors else counted(keys, "metadata key")
        return replace(finding, headline=f"{compared} compared")
    right = sum(it.outcome is Outcome.PASS for it in tensors)
    if finding.symptom == "offset":
        # It has counted the offsets itself.
        return finding
    return finding.adding(tensors=f"{right:,} of the {len(tensors):,} compared are right")


def _judge_refusal(refusal: Refusal, model: Model, dtypes: set[str], judge: ContainerJudge) -> Finding:
    if not model.disputed:
        return judge.judge_valid_refusal(refusal, dtypes, Need.MANDATORY)
    note = f"a loader may refuse this file under {', '.join(model.disputed)}"
    return judge.judge_valid_refusal(refusal, dtypes, Need.PERMITTED).adding(note=note)


CHECKER = ModelChecker
