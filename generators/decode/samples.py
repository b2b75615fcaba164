"""The records of the cases for decoders and encoders."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import ClassVar, Literal

from tensorproof.generators.cases import Case
from tensorproof.reference.dtypes.blocks.terms import Array
from tensorproof.reference.dtypes.records import DType

# The bytes after a padded row.
_ROW_GAP = 24


@dataclass(frozen=True)
class View:
    """How the worker lays out what it hands to a hook.

    `offset` moves the input, and the output with it, off its boundary by so many units of alignment.
    `twice` keeps the result while the hook decodes other bytes.
    """

    data: Literal["dense", "padded rows", "every other byte", "column-major", "reversed rows"] = "dense"
    out: Literal["dense", "padded rows", "column-major"] = "dense"
    offset: int = 0
    twice: bool = False

    @property
    def is_strided(self) -> bool:
        return (self.data, self.out) != ("dense", "dense")


DENSE = View()


@dataclass(frozen=True)
class Rows:
    """One input: stored bytes for a decoder, or float32 values for an encoder, in rows."""

    label: str
    array: Array
    view: View = DENSE


@dataclass(frozen=True, kw_only=True)
class DTypeCase(Case):
    """Inputs of one dtype. The bare rule is its basic case, which shows whether the subject has it."""

    family: ClassVar[str] = "decode"
    dtype: DType
    make: Callable[[DType], Iterable[Rows]]
    # A program is given files, so such a case would pass unchecked.
    needs_shared_memory: bool = False

    @property
    def dtype_name(self) -> str:
        return self.dtype.name

    @property
    def marker(self) -> str:
        return "decode"

    @property
    def extension(self) -> str:
        return "safetensors" if self.dtype.ggml_id is None else "gguf"


@dataclass(frozen=True, kw_only=True)
class DecodeCase(DTypeCase):
    """`only` names the hooks of a case that is about arrays, and so does not apply to a loader."""

    only: tuple[str, ...] = ()

    @property
    def hooks(self) -> tuple[str, ...]:
        return self.only or ("dequantize", "dequantize_into", *["load_gguf"] * self.dtype.is_block)


@dataclass(frozen=True, kw_only=True)
class QuantizeCase(DTypeCase):
    """`demand` is what the stored result must be like."""

    demand: Literal["nearest", "near", "overflow", "error", "outliers", "finite"]

    @property
    def hooks(self) -> tuple[str, ...]:
        return ("quantize",)

    @property
    def extension(self) -> str:
        return "safetensors"


def strides_of(layout: str, shape: tuple[int, ...], item: int = 1, alignment: int = 1) -> tuple[int, int]:
    """In bytes, for a layout of `View`. Reversed rows are a dense array read backwards."""
    rows, columns = shape
    row = columns * item
    padded = row + _ROW_GAP + -(row + _ROW_GAP) % max(alignment, item)
    return {
        "padded rows": (padded, item),
        "every other byte": (2 * row, 2 * item),
        "column-major": (item, rows * item),
    }.get(layout, (row, item))
