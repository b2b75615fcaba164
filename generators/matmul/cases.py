"""The `matmul.*` cases of each block type and packed scheme."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from typing import ClassVar

from tensorproof.generators.cases import Case, Verdict, register
from tensorproof.generators.matmul import sweeps
from tensorproof.generators.matmul.blocks import BlockSource
from tensorproof.generators.matmul.layers import PackedSource, other_settings, usual_source
from tensorproof.generators.matmul.probes import Probe
from tensorproof.generators.matmul.sources import Source
from tensorproof.reference.dtypes.table import DTYPES
from tensorproof.reference.packed import SCHEMES

Sweep = Callable[[Probe, sweeps.Thresholds], Iterator[Probe]]
# Every block type, and every scheme in its usual form.
SOURCES: tuple[Source, ...] = (
    *(BlockSource(dtype.name) for dtype in DTYPES.values() if dtype.is_block),
    *map(usual_source, SCHEMES),
)


class Focus(Enum):
    """What a case varies. That decides how it is run, and what a refusal means."""

    # A refusal of values is a fault, if the subject takes others of the same shape.
    VALUES = auto()
    # Any shape, layout or setting may be refused.
    SHAPES = auto()
    # Sound kernels differ, so a difference is advisory.
    DISPUTED = auto()
    # Two layers and their results are alive at once.
    REPEATS = auto()
    STREAM = auto()
    GRAPH = auto()


@dataclass(frozen=True, kw_only=True)
class MatmulCase(Case):
    """Products by one dtype or scheme. Its basic case, the bare rule, shows whether the subject has it."""

    family: ClassVar[str] = "matmul"
    source: Source
    sweep: Sweep
    focus: Focus
    is_large: bool = False

    @property
    def hooks(self) -> tuple[str, ...]:
        return (self.source.hook,)

    @property
    def marker(self) -> str:
        return "large" if self.is_large else "matmul"

    @property
    def extension(self) -> str:
        return "safetensors"

    @property
    def dtype_name(self) -> str:
        return self.source.dtype_name

    @property
    def scheme_name(self) -> str:
        return self.source.scheme_name


@dataclass(frozen=True)
class _Variant:
    sweep: Sweep
    focus: Focus
    summary: str
    authority: str = (
        "the exact sum, rounded once; or, where the declared arithmetic can round, its error bound"
    )


_VARIANTS = {
    "": _Variant(sweeps.basic, Focus.VALUES, "small integers, then one weight at a time."),
    "one-hot": _Variant(
        sweeps.one_hot, Focus.VALUES, "one weight at a time, with ordinary scales or activations."
    ),
    "batches": _Variant(sweeps.batches, Focus.SHAPES, "M from 1 to 513, on each side of the usual tiles."),
    "outputs": _Variant(sweeps.outputs, Focus.SHAPES, "N from 1 to 257, on each side of the usual tiles."),
    "inputs": _Variant(
        sweeps.inputs, Focus.SHAPES, "K from one block to past 2,048, with odd counts of blocks."
    ),
    "long": _Variant(sweeps.long, Focus.SHAPES, "K from 4,096 to past 32,768."),
    "tall": _Variant(sweeps.tall, Focus.SHAPES, "N from 1,024 to past 4,096, with an odd count of blocks."),
    "small-scales": _Variant(
        sweeps.small_scales,
        Focus.VALUES,
        "scales of 2^-14 and subnormal ones, at each side of the batch sizes.",
    ),
    "large-sums": _Variant(
        sweeps.large_sums,
        Focus.VALUES,
        "sums of 2^19, of which some cancel, and activations of 2^16, at each side of the batch sizes.",
    ),
    "extremes": _Variant(
        sweeps.extremes, Focus.VALUES, "the largest codes of both factors, zero scales and zero activations."
    ),
    "rounding": _Variant(
        sweeps.rounding,
        Focus.VALUES,
        "activations a quarter of a step from a code, if they are quantized.",
        "the exact sum of either the given activations or their nearest codes",
    ),
    "gaussian": _Variant(sweeps.gaussian, Focus.VALUES, "gaussian activations, whose error is measured."),
    "strided": _Variant(sweeps.strided, Focus.SHAPES, "x with padded rows, gaps or another order."),
    "twice": _Variant(
        sweeps.each_path, Focus.REPEATS, "two layers at once, and results that outlast the next call."
    ),
    "experts": _Variant(
        sweeps.experts, Focus.SHAPES, "stacks of 1 to 260 experts, with an index for each row."
    ),
    "settings": _Variant(sweeps.settings, Focus.SHAPES, "the scheme's other groups, zero points and forms."),
    "disputed": _Variant(
        sweeps.disputed, Focus.DISPUTED, "activations of NaN, 2^-20 and 2^12.", "sound kernels disagree"
    ),
    "stream": _Variant(
        sweeps.each_path,
        Focus.STREAM,
        "on a side stream, behind a delayed producer, and beside a busy default stream.",
        "the adapter contract: device hooks use the current stream",
    ),
    "graph": _Variant(
        sweeps.each_path,
        Focus.GRAPH,
        "captured in a CUDA graph, and replayed with other activations.",
        "the declaration graphs=True",
    ),
    "real-size": _Variant(
        sweeps.real_size, Focus.SHAPES, "a layer of 4,096 x 4,096, and one of 70,007 outputs."
    ),
}


def basic_id(feature: str) -> str:
    """For a block type or a scheme."""
    return f"matmul.{DTYPES[feature].slug if feature in DTYPES else feature}"


def _register(source: Source) -> None:
    rule = basic_id(source.feature)
    has_settings = isinstance(source, PackedSource) and any(other_settings(source))
    for name, variant in _VARIANTS.items():
        if (name == "settings" and not has_settings) or (name == "experts" and not source.can_stack):
            continue
        is_open = variant.focus in (Focus.SHAPES, Focus.DISPUTED)
        case = MatmulCase(
            id=f"{rule}/{name}" if name else rule,
            verdict=Verdict.EITHER if is_open else Verdict.OPTIONAL,
            authority=variant.authority,
            summary=f"{source.feature}: {variant.summary}",
            twin=rule if name else None,
            source=source,
            sweep=variant.sweep,
            focus=variant.focus,
            is_large=variant.sweep is sweeps.real_size,
        )
        register(case)


for _source in SOURCES:
    _register(_source)
