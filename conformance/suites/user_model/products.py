"""`--file` for `linear` and `linear_packed`: the subject multiplies by each layer of the model."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from math import prod
from pathlib import Path

from tensorproof.conformance.core.progress import progress_bar
from tensorproof.conformance.core.results import Finding, Outcome
from tensorproof.conformance.suites.base.checker import Checker
from tensorproof.conformance.suites.base.hook import Hook, with_result
from tensorproof.conformance.suites.loaders.containers import CHANGED_INPUT
from tensorproof.conformance.suites.user_model.multiplying import LayerMultiplier, Outcomes, multiply_by
from tensorproof.conformance.suites.user_model.packed import packed_file_case
from tensorproof.generators.cases import Verdict
from tensorproof.generators.catalogue import CATALOGUE
from tensorproof.generators.matmul.cases import basic_id
from tensorproof.generators.user_model.cases import MatmulFileCase
from tensorproof.reference.chunking import StoredTensor
from tensorproof.reference.dtypes.table import DTYPES
from tensorproof.reference.errors import InvalidFile
from tensorproof.reference.models import read_model
from tensorproof.reference.packed import InvalidLayer, Layer
from tensorproof.reference.packed.checkpoint import read_checkpoint
from tensorproof.reference.packed.fetching import Fetcher
from tensorproof.reference.storage.parts import Model
from tensorproof.reference.text import abridged, brief, counted

Layers = dict[str, StoredTensor | Layer]
_NOTHING = {"linear": "matrix of a block type", "linear_packed": "packed layer"}


class MatmulFileChecker(Checker[MatmulFileCase]):
    def judge(self, case: MatmulFileCase) -> Finding:
        hook = self.context.hook(case.hook)
        return hook.attempt(case, lambda: self._judge_model(case, hook))

    def notes(self, judged: Sequence[tuple[MatmulFileCase, Finding]]) -> Iterator[str]:
        for case, finding in judged:
            if not finding.outcome.fails():
                evidence = (f"{label} {text}" for label, text in finding.evidence.items())
                yield "; ".join([f"{case.id}: {finding.headline}", *evidence])

    def problems(self, judged: Sequence[tuple[MatmulFileCase, Finding]]) -> Iterator[str]:
        for case, finding in judged:
            if case.refusal:
                yield f"no packed layer of --file {case.path} was multiplied by: {finding.headline}"

    def _judge_model(self, case: MatmulFileCase, hook: Hook) -> Finding:
        if case.refusal:
            return Finding(Outcome.SKIPPED, case.refusal)
        try:
            layers, fetch = _read(case)
        except (InvalidFile, InvalidLayer, FileNotFoundError) as error:
            # It was valid when the run began.
            return CHANGED_INPUT.adding(now=str(error))
        if not layers:
            return Finding(Outcome.UNSUPPORTED, f"it has no {_NOTHING[case.hook]} to multiply by")
        if skip := hook.presence.skip:
            return skip
        multiplier, found = LayerMultiplier(hook), {}
        with progress_bar(case.id, sum(layer.footprint().stored for layer in layers.values())) as advance:
            for name, layer in layers.items():
                excuse = hook.excuse(_feature_of(layer)) or self._knows_no_stacks(layer)
                outcomes = Outcomes(refusals=[excuse]) if excuse else multiply_by(layer, fetch, multiplier)
                found[name] = outcomes if excuse else self._with_basic_case(outcomes, _feature_of(layer))
                if outcomes.failure and outcomes.failure.outcome.is_loss:
                    break
                advance(layer.footprint().stored)
        # Large layers must not count against the next case's memory.
        self.context.worker.discard()
        finding = _sum_up(found, layers)
        if finding.outcome.is_unchecked:
            return finding
        return replace(with_result(finding), execution=hook.presence.execution)

    def _knows_no_stacks(self, layer: StoredTensor | Layer) -> Finding | None:
        """The generated case tells a `linear` that never expected three axes from one that fails on them."""
        if not isinstance(layer, StoredTensor) or len(layer.shape) == 2:
            return None
        if self.context.finding_of(f"{basic_id(layer.dtype.name)}/experts").outcome is not Outcome.ADVISORY:
            return None
        return Finding(Outcome.UNSUPPORTED, "a stack of experts takes it down")

    def _with_basic_case(self, outcomes: Outcomes, feature: str) -> Outcomes:
        """That may have the cause of a wrong result. It also shows if a declared type is always refused."""
        case_id = basic_id(feature)
        is_all_refused = bool(outcomes.refusals) and not outcomes.right
        if not (outcomes.failure or is_all_refused) or case_id not in CATALOGUE:
            return outcomes
        if outcomes.failure and outcomes.failure.outcome.is_loss:
            return outcomes
        basic = self.context.finding_of(case_id)
        if not basic.outcome.fails():
            return outcomes
        if outcomes.failure:
            note = f"{case_id} fails too, and is quicker to debug"
            return replace(outcomes, failure=outcomes.failure.adding(note=note))
        return replace(outcomes, failure=basic.without_input().adding(case=case_id), refusals=[])


def product_cases(
    path: Path, case_id: str, hooks: Collection[str], has_others: bool
) -> Iterator[MatmulFileCase]:
    """For each hook that has layers there. Raises `SetupError` if a packed one is invalid.

    Without any, and unless the subject `has_others` for this file, a case is there to say so.
    """
    packed = packed_file_case(path) if "linear_packed" in hooks else None
    has_blocks = "linear" in hooks and bool(_block_matrices(read_model(path)))
    is_idle = not (has_others or has_blocks or packed)
    make = partial(
        MatmulFileCase,
        verdict=Verdict.OPTIONAL,
        authority="the exact sum, within the error bound of the declared arithmetic",
        summary="The product by each layer of your own model must be right.",
        path=path,
    )
    if has_blocks or (is_idle and "linear" in hooks):
        yield make(id=f"{case_id}/matmul", hook="linear")
    if packed or (is_idle and "linear_packed" in hooks):
        yield make(
            id=f"{case_id}/matmul-packed", hook="linear_packed", refusal=packed.refusal if packed else ""
        )


def _read(case: MatmulFileCase) -> tuple[Layers, Fetcher]:
    if case.hook == "linear":
        model = read_model(case.path)
        return _block_matrices(model), Fetcher(model)
    checkpoint = read_checkpoint(case.path)
    fetch = Fetcher(checkpoint.model)
    layers = ((stored.name, stored.read(fetch)) for stored in checkpoint.layers)
    return {name: layer for name, layer in layers if prod(layer.shape)}, fetch


def _block_matrices(model: Model) -> Layers:
    return {
        name: StoredTensor.of(tensor)
        for name, tensor in model.checkpoint.tensors.items()
        if DTYPES[tensor.dtype].is_block and len(tensor.shape) in (2, 3) and len(tensor.data)
    }


def _feature_of(layer: StoredTensor | Layer) -> str:
    return layer.dtype.name if isinstance(layer, StoredTensor) else layer.scheme


def _sum_up(found: dict[str, Outcomes], layers: Layers) -> Finding:
    failures = {name: outcomes.failure for name, outcomes in found.items() if outcomes.failure}
    right = [name for name, outcomes in found.items() if outcomes.right and not outcomes.failure]
    gaps = _gaps(found, layers)
    if failures:
        name, finding = next(iter(failures.items()))
        headline = f"{brief(name)} ({_feature_of(layers[name])}): {finding.headline}"
        return replace(finding, headline=headline).adding(
            layers=f"{len(right):,} of the {len(right) + len(failures):,} compared are right",
            others=", ".join(abridged([brief(other) for other in failures if other != name], 3)),
            **gaps,
        )
    if not right:
        return Finding(Outcome.UNSUPPORTED, "no layer was multiplied by").adding(**gaps)
    return Finding(Outcome.PASS, f"the products by {counted(len(right), 'layer')} compared").adding(**gaps)


def _gaps(found: dict[str, Outcomes], layers: Layers) -> dict[str, str]:
    """What was not compared, as evidence."""
    unfailed = {name: outcomes for name, outcomes in found.items() if not outcomes.failure}
    lacking = Counter(_feature_of(layers[name]) for name, outcomes in unfailed.items() if not outcomes.right)
    partly = sum(bool(outcomes.right and outcomes.refusals) for outcomes in unfailed.values())
    disputed = sum(outcomes.disputed for outcomes in found.values())
    cut = sum(outcomes.is_cut for outcomes in found.values())
    refused = (
        _refusal(name, outcomes.refusals[0]) for name, outcomes in unfailed.items() if outcomes.refusals
    )
    return {
        "lacking": ", ".join(f"{count:,} of {feature}" for feature, count in lacking.items()),
        "partly": f"{counted(partly, 'layer')}, with some batch sizes or types of x refused" * bool(partly),
        "refused": next(refused, ""),
        "without": f"{counted(disputed, 'output')} whose weights or scales are disputed" * bool(disputed),
        "cut": f"{counted(cut, 'layer')}, to fit in memory" * bool(cut),
    }


def _refusal(name: str, finding: Finding) -> str:
    given = f" at {finding.evidence['given']}" if "given" in finding.evidence else ""
    return f"first {brief(name)}{given}: {finding.headline}"


CHECKER = MatmulFileChecker
