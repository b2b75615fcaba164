"""What a subject must get right before it is timed."""

from tensorproof.conformance.core.results import Finding
from tensorproof.conformance.subjects.subject import Profile
from tensorproof.conformance.suites.base.checker import Context
from tensorproof.conformance.suites.bench.workload import Prepared
from tensorproof.conformance.suites.decode.decoders import Filling, Returning
from tensorproof.conformance.suites.decode.tasks import Produced
from tensorproof.generators.bench.cases import (
    BenchCase,
    CodecBench,
    DecodeBench,
    FileBench,
    MatmulBench,
    OptimizerBench,
)
from tensorproof.generators.bench.inputs import TILE_ELEMENTS, tile
from tensorproof.generators.catalogue import CATALOGUE
from tensorproof.generators.matmul.cases import Focus, MatmulCase, basic_id
from tensorproof.reference.dtypes.table import DTYPES

_CODEC_LAWS = ("basic", "length", "values", "finite", "bound", "sign", "isolation")
_OPTIMIZER_LAWS = (
    "basic",
    "first-step",
    "lossless",
    "lossless.blocks",
    "signs",
    "independence",
    "size.large",
)


def unfit(case: BenchCase, profile: Profile) -> str:
    """Why this subject cannot be timed on the case at all."""
    declares = profile.hooks[case.hook]
    if profile.starts_anew(case.hook):
        return "a program's time would be that of starting it; with serve: it can report its own"
    if case.hook in profile.blind:
        return "without {out}, the result of the timed input cannot be checked"
    if case.action == "load" and declares.header_only:
        return "header_only is declared"
    if isinstance(case, DecodeBench) and declares.dtypes is not None and case.dtype not in declares.dtypes:
        return f"{case.dtype} is not declared for {case.hook}"
    return ""


def checks_of(case: BenchCase, on_card: bool) -> list[str]:
    """The ids of the cases that must not fail. The first shows whether the subject has the feature.

    How a loader treats broken files has no bearing on its time for a sound one.
    """
    if isinstance(case, DecodeBench):
        slug = DTYPES[case.dtype].slug
        ids = [it.id for it in CATALOGUE.values() if it.rule == f"decode.{slug}" and case.hook in it.hooks]
        # Events cannot time work that is on another stream.
        return ids + [f"device.stream/{slug}"] * on_card
    if isinstance(case, MatmulBench):
        rule, left_out = basic_id(case.source.feature), () if on_card else (Focus.STREAM, Focus.GRAPH)
        own = (it for it in CATALOGUE.values() if isinstance(it, MatmulCase) and it.rule == rule)
        return [it.id for it in own if not it.is_large and it.focus not in left_out]
    if isinstance(case, CodecBench):
        return [f"codec.{law}/{case.codec}" for law in _CODEC_LAWS]
    if isinstance(case, OptimizerBench):
        return [f"optimizer.{law}/{case.optimizer}" for law in _OPTIMIZER_LAWS]
    assert isinstance(case, FileBench)
    if case.action == "save":
        return [f"writer.{case.format.basic}", f"writer.{case.format.prefix}.many"]
    return [case.format.dtype_basic(case.dtype), case.format.basic]


def judge_tiles(case: BenchCase, prepared: Prepared, context: Context) -> Finding:
    """A decoder's result on the timed input, by the rules of its checks."""
    assert isinstance(case, DecodeBench)
    route = (Filling if case.output else Returning)(context)
    for index, values in prepared.tiles.items():
        finding, _ = route.compare(DTYPES[case.dtype], tile(case.dtype), Produced(values))
        if finding.outcome.fails():
            return finding.adding(where=f"among {TILE_ELEMENTS:,} elements from {index * TILE_ELEMENTS:,} on")
    return prepared.finding
