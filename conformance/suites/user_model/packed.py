"""`--file` on a packed checkpoint: the subject decodes each layer, and a large one chunk by chunk."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from tensorproof.conformance.core.progress import progress_bar
from tensorproof.conformance.core.replies import Refusal, SetupError
from tensorproof.conformance.core.results import Finding, Outcome, worst
from tensorproof.conformance.suites.base.checker import Checker, Context
from tensorproof.conformance.suites.base.hook import Hook, Need
from tensorproof.conformance.suites.loaders.containers import CHANGED_INPUT
from tensorproof.conformance.suites.packed.layers import HOOK, LayerJudge
from tensorproof.generators.cases import Verdict
from tensorproof.generators.catalogue import CATALOGUE
from tensorproof.generators.packed import PackedLayer
from tensorproof.generators.packed.cases import PackedCase
from tensorproof.generators.user_model.cases import PackedFileCase
from tensorproof.reference.chunking import CantChunk, Plan, cut, plan
from tensorproof.reference.errors import InvalidFile
from tensorproof.reference.packed import InvalidLayer, Layer
from tensorproof.reference.packed.checkpoint import read_checkpoint
from tensorproof.reference.packed.fetching import Fetcher
from tensorproof.reference.packed.given import UnknownPacking
from tensorproof.reference.packed.scaled import MXFP8
from tensorproof.reference.text import brief, counted

# This holds a layer of 4096 x 4096 whole.
CHUNK_BUDGET = 96 * 2**20


class PackedFileChecker(Checker[PackedFileCase]):
    def judge(self, case: PackedFileCase) -> Finding:
        hook = self.context.hook(HOOK)
        return hook.attempt(case, lambda: _judge_checkpoint(case, LayerJudge(hook), self.context))

    def problems(self, judged: Sequence[tuple[PackedFileCase, Finding]]) -> Iterator[str]:
        for case, finding in judged:
            if case.refusal:
                yield f"no packed layer of --file {case.path} was compared: {finding.headline}"


def packed_file_case(path: Path, case_id: str = "file/packed") -> PackedFileCase | None:
    """None if the path holds no packed layer. Raises `SetupError` if a layer is invalid."""
    refusal = ""
    try:
        checkpoint = read_checkpoint(path)
        if not checkpoint.layers:
            return None
        fetch = Fetcher(checkpoint.model)
        for layer in checkpoint.layers:
            layer.read(fetch)
    except UnknownPacking as error:
        refusal = str(error)
    except InvalidLayer as error:
        raise SetupError(f"--file {path} has no right decoding: {error}") from None
    except OSError as error:
        raise SetupError(f"--file {error.filename or path}: {error.strerror}") from None
    return PackedFileCase(
        id=case_id,
        verdict=Verdict.OPTIONAL,
        authority="tensorproof's reference decoder",
        summary="Each packed layer of your own checkpoint must decode as the reference decodes it.",
        path=path,
        refusal=refusal,
    )


def _judge_checkpoint(case: PackedFileCase, layers: LayerJudge, context: Context) -> Finding:
    if case.refusal:
        return Finding(Outcome.SKIPPED, case.refusal)
    try:
        checkpoint, findings = read_checkpoint(case.path), []
    except (InvalidFile, FileNotFoundError) as error:
        # It was valid when the run began.
        return CHANGED_INPUT.adding(now=str(error))
    fetch = Fetcher(checkpoint.model)
    sizes = [sum(len(it.data) for it in stored.tensors.values()) for stored in checkpoint.layers]
    with progress_bar(case.id, sum(sizes)) as advance:
        for stored, size in zip(checkpoint.layers, sizes, strict=True):
            layer = stored.read(fetch)
            finding = layers.hook.excuse(layer.scheme) or worst(list(_chunks(layer, fetch, layers, context)))
            findings.append(
                replace(finding, headline=f"{brief(stored.name)} ({layer.scheme}): {finding.headline}")
            )
            advance(size)
            if finding.outcome.is_loss:
                break
    # Large layers must not count against the next case's memory.
    context.worker.discard()
    return _sum_up(findings)


def _plan(layer: Layer) -> Plan:
    budget = CHUNK_BUDGET
    if len(layer.shape) - 2 in layer.uncut_axes:
        budget = max(budget, cut(layer, 0, 0, 1).footprint().peak)
    with suppress(CantChunk):
        return plan(layer, budget)
    return plan(layer, layer.footprint().peak)


def _chunks(layer: Layer, fetch: Fetcher, layers: LayerJudge, context: Context) -> Iterator[Finding]:
    for origin, chunk in _plan(layer).chunks(layer):
        reply = layers.attempt(PackedLayer.of(chunk.fetched(fetch)), origin)
        finding = (
            _judge_refusal(reply, layer, layers.hook, context)
            if isinstance(reply, Refusal)
            else reply.finding
        )
        yield finding.adding(
            given="" if chunk is layer else f"the chunk of {list(chunk.shape)} from {list(origin)}"
        )
        if finding.outcome.fails() or finding.outcome.is_unchecked:
            return


def _judge_refusal(refusal: Refusal, layer: Layer, hook: Hook, context: Context) -> Finding:
    """A subject that refuses some optional feature of the scheme may lack what this layer uses."""
    cases = [
        case for case in CATALOGUE.values() if isinstance(case, PackedCase) and case.scheme == layer.scheme
    ]
    if hook.is_declared(layer.scheme):
        is_ragged = bool(layer.shape[-1] % MXFP8.block[1])
        cases = [case for case in cases if case.form or (case.is_excusable and is_ragged)]
    lacks_some = any(context.finding_of(case.id).outcome is Outcome.UNSUPPORTED for case in cases)
    return hook.judge_refusal(refusal, Need.PERMITTED if lacks_some else Need.EXPECTED, layer.scheme)


def _sum_up(findings: list[Finding]) -> Finding:
    checked = [it for it in findings if not it.outcome.is_unchecked]
    finding, left = worst(checked or findings), len(findings) - len(checked)
    if finding.outcome is Outcome.PASS:
        headline = f"{counted(len(checked), 'layer')} compared" + (f", {left:,} unsupported" if left else "")
        return replace(finding, headline=headline, evidence={})
    right = sum(it.outcome is Outcome.PASS for it in checked)
    return finding.adding(layers=f"{right:,} of the {len(checked):,} compared are right" if checked else "")


CHECKER = PackedFileChecker
