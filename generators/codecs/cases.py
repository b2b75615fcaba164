"""The `codec.*` rules. A run turns each into RULE/NAME for each of the subject's codecs."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import ClassVar

from tensorproof.generators.cases import Case, Verdict, register
from tensorproof.generators.codecs.edges import USUAL_BLOCK, Edge, edges
from tensorproof.generators.codecs.levels import levels

BASIC = "codec.basic"
QUALITY = "codec.quality."

_DECLARED = "the codec's own declaration"
_CONTRACT = "the contract of encode and decode"
_COMMON = "what every codec of bitsandbytes and torchao does"
_MEASURED = "a measurement; mainstream codecs differ"
_DEMANDS = {
    Verdict.ACCEPT: "Every codec must keep this law.",
    Verdict.OPTIONAL: "A codec that claims or accepts this must get it right.",
    Verdict.EITHER: "A poor result is advisory, and does not fail the run.",
}


@dataclass(frozen=True, kw_only=True)
class CodecCase(Case):
    """`groups` names the fixed inputs, and `codec` is the adapter's name for the codec once there is one."""

    groups: tuple[str, ...] = ()
    codec: str = ""
    # The rule without "codec.".
    law: str
    family: ClassVar[str] = "codec"
    is_for_each_name: ClassVar[bool] = True
    demands: ClassVar[Mapping[Verdict, str]] = _DEMANDS

    @property
    def is_measurement(self) -> bool:
        return self.rule.startswith(QUALITY)

    @property
    def hooks(self) -> tuple[str, ...]:
        return ("CODECS",)

    @property
    def marker(self) -> str:
        return "codec"

    @property
    def markers(self) -> frozenset[str]:
        return super().markers | ({"property"} if self.law == "property" else set())

    @property
    def extension(self) -> str:
        return "safetensors"

    def inputs(self, block: int | None = USUAL_BLOCK) -> Iterator[Edge]:
        return levels(block) if self.law == "values" else edges(block, self.groups)


_SHAPES = ("odd-lengths", "whole-blocks", "zeros", "trailing-zeros")
_BLOCKS = ("whole-blocks", "zero-blocks", "tails", "magnitudes")
_VALUES = (*_SHAPES, "zero-blocks", "tails", "extremes", "ties", "sweeps", "magnitudes", "long")
_MUST, _MAY, _ADVISED = Verdict.ACCEPT, Verdict.OPTIONAL, Verdict.EITHER

_LAWS: dict[str, tuple[Verdict, str, tuple[str, ...], str]] = {
    "basic": (_MUST, _CONTRACT, (), "Ordinary values come back, as many as went in."),
    "length": (
        _MUST,
        _CONTRACT,
        ("trailing-zeros", "zeros", "whole-blocks", "zero-blocks", "long"),
        "The length is kept, also where the last values or all of them are zero.",
    ),
    "length.odd": (
        _MAY,
        _CONTRACT,
        ("odd-lengths",),
        "Lengths of 1, odd ones and those beside a block are kept, or encode refuses them.",
    ),
    "length.empty": (_MAY, _CONTRACT, ("empty",), "No values come back as none, or encode refuses them."),
    "values": (
        _MUST,
        _CONTRACT,
        (),
        "Values are not lost, whatever is declared: not in constant blocks, those of one sign or the last, "
        "nor at any magnitude within the range.",
    ),
    "zeros": (
        _MUST,
        _COMMON,
        ("zeros", "zero-blocks"),
        "A block of zeros decodes to no more than the floor.",
    ),
    "finite": (_MUST, _COMMON, _VALUES, "Finite values stay finite."),
    "bound": (_MAY, _DECLARED, _VALUES, "No error exceeds the declared bound."),
    "sign": (_MUST, _COMMON, _VALUES, "No value of at least 2^-20 of its block's largest changes its sign."),
    "order": (_MAY, _COMMON, _VALUES, "Within a block, a smaller value never decodes above a larger one."),
    "largest": (
        _MAY,
        _DECLARED,
        ("largest",),
        "The laws hold up to the end of finite_range. Where none is declared, a breach is advisory.",
    ),
    "subnormal": (
        _ADVISED,
        "mainstream codecs break the laws below 1e-10",
        ("subnormals",),
        "Subnormal and tiny blocks keep their signs and the bound, or lie under a declared floor.",
    ),
    "repeatable": (_MAY, _DECLARED, _BLOCKS, "A codec that is not stochastic gives the same result again."),
    "isolation": (
        _MUST,
        _CONTRACT,
        _BLOCKS,
        "Encoding leaves its input alone, and no later call changes an earlier state.",
    ),
    "locality": (
        _MAY,
        _DECLARED,
        ("whole-blocks", "zero-blocks", "tails"),
        "Changing one block, even to NaN or infinity, leaves the others as they were. "
        "Under a declared tensor_scale, they depend on its size alone.",
    ),
    "chunks": (_MAY, _DECLARED, (*_BLOCKS, "long"), "Chunks of whole blocks decode as the whole does."),
    "footprint": (
        _MAY,
        _DECLARED,
        ("empty", *_SHAPES, "long"),
        "The reported size is that of the state's arrays. Shared tables and scalars may be left out.",
    ),
    "save": (
        _MAY,
        _CONTRACT,
        ("empty", *_SHAPES, "zero-blocks", "tails", "magnitudes", "long"),
        "A state that is saved and loaded decodes as before.",
    ),
    "resume": (_MAY, _CONTRACT, (), "An Adam run that is saved and resumed equals one that was not."),
    "stochastic": (
        _MAY,
        _DECLARED,
        (),
        "Stochastic rounding picks a neighbour without bias, and leaves exact values alone. "
        "Its noise is new at each call and for each element. "
        "A sound codec fails less than once in 10^7 runs.",
    ),
    "property": (_MUST, _CONTRACT, (), "Generated inputs keep their length, bound, signs, order and blocks."),
}

_MEASUREMENTS = {
    "zero": "What a zero becomes beside other values.",
    "idempotence": "How many values a second round trip changes.",
    "extreme": "What is left of a block's extreme after 100 round trips.",
    "symmetry": "Whether negating the input negates the output.",
    "nan": "Whether NaN stays visible or is refused.",
    "infinity": "Whether infinity stays visible or is refused, and spares the values around it.",
    "scaling": "Whether scaling by a power of two commutes with the codec.",
    "underflow": "The share of positive second moments that decode to zero.",
    "error": "The relative RMS error by distribution, and the bits an element takes.",
    "stall": "How far a moving average gets when it is stored after every step.",
    "spike": "The largest Adam step after a second moment has collapsed, in learning rates.",
    "drift": "How far 300 steps of Adam end from the same run in float32.",
}

for _name, (_verdict, _authority, _groups, _summary) in _LAWS.items():
    _id = f"codec.{_name}"
    _twin = None if _id == BASIC else BASIC
    register(
        CodecCase(
            id=_id,
            verdict=_verdict,
            authority=_authority,
            summary=_summary,
            twin=_twin,
            groups=_groups,
            law=_name,
        )
    )
for _name, _summary in _MEASUREMENTS.items():
    register(
        CodecCase(
            id=QUALITY + _name,
            verdict=_ADVISED,
            authority=_MEASURED,
            summary=_summary,
            twin=BASIC,
            law=f"quality.{_name}",
        )
    )
