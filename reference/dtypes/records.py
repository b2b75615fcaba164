"""The records that describe a dtype: its size, its bit fields and its block layout."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import prod
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from tensorproof.reference.dtypes.blocks.terms import Fields, Terms

Formula = Callable[["Fields"], "Terms"]
Kind = Literal["bool", "uint", "int", "float", "complex", "block"]


@dataclass(frozen=True)
class FloatFormat:
    """Sign, exponent and fraction fields, from the top bit down.

    `specials` says which codes are no numbers: "ieee" has infinities and NaNs in the top binade,
    "fn" has NaN where every exponent and fraction bit is set, "fnuz" has NaN in place of -0.
    """

    exponent_bits: int
    fraction_bits: int
    bias: int
    specials: Literal["ieee", "fn", "fnuz", "none"]
    signed: bool = True


@dataclass(frozen=True)
class Word:
    """One stored number in a block. `scale` names its float format if it is a scale."""

    name: str
    numpy: str
    size: int
    scale: str | None = None


U8 = Word("u8", "u1", 1)
I8 = Word("i8", "i1", 1)
U16 = Word("u16", "<u2", 2)
I16 = Word("i16", "<i2", 2)
U32 = Word("u32", "<u4", 4)
F16 = Word("f16", "<f2", 2, scale="F16")
F32 = Word("f32", "<f4", 4, scale="F32")
E8M0 = Word("e8m0", "u1", 1, scale="F8_E8M0")
UE4M3 = Word("ue4m3", "u1", 1, scale="F8_E4M3")
# The top nibbles of four such words are together one f16 scale.
U16_QUARTER = Word("u16", "<u2", 2, scale="F16")

FieldSpec = tuple[str, Word] | tuple[str, Word, int]


@dataclass(frozen=True)
class Field:
    """A run of words at a byte offset in a block."""

    name: str
    word: Word
    count: int
    offset: int

    @property
    def end(self) -> int:
        return self.offset + self.word.size * self.count


@dataclass(frozen=True)
class Scale:
    """A float inside a block: its dtype, and where its bits lie, least significant first."""

    field: str
    dtype: str
    bits: tuple[int, ...]


@dataclass(frozen=True)
class DType:
    """`elements` values take exactly `bits` bits. `array` is the name that array libraries use."""

    name: str
    kind: Kind
    bits: int
    elements: int = 1
    array: str | None = None
    ggml_id: int | None = None
    floats: FloatFormat | None = None
    layout: tuple[Field, ...] = ()
    formula: Formula | None = None
    zero_point: int = 0

    @property
    def slug(self) -> str:
        """The name as it appears in case ids."""
        return self.name.lower().replace("_", "-")

    @property
    def is_block(self) -> bool:
        return self.kind == "block"

    @property
    def scales(self) -> tuple[Scale, ...]:
        return tuple(scale for field in self.layout for scale in _scales_of(field))

    def stored_bits(self, shape: Sequence[int]) -> int:
        return prod(shape) // self.elements * self.bits

    def stored_bytes(self, shape: Sequence[int]) -> int:
        return self.stored_bits(shape) // 8


def lay_out(specs: Sequence[FieldSpec]) -> tuple[Field, ...]:
    """Place fields one after another; blocks have no padding."""
    fields: list[Field] = []
    for spec in specs:
        count = spec[2] if len(spec) == 3 else 1
        fields.append(Field(spec[0], spec[1], count, fields[-1].end if fields else 0))
    return tuple(fields)


def _scales_of(field: Field) -> list[Scale]:
    if field.word.scale is None:
        return []
    width = 8 * field.word.size
    starts = range(8 * field.offset, 8 * field.end, width)
    if field.word is U16_QUARTER:
        return [Scale(field.name, "F16", tuple(start + bit for start in starts for bit in range(12, 16)))]
    return [Scale(field.name, field.word.scale, tuple(range(start, start + width))) for start in starts]
