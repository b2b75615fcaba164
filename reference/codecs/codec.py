"""What a codec is, and what it claims."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Integral, Real
from typing import Any, Literal, NoReturn

from tensorproof.reference.text import brief

MAX_BLOCK = 2**20
# Any coarser, and a scale for each block would hardly be one.
MAX_TENSOR_FLOOR = 2**-4
_BOUND_KINDS = ("block", "value", "absolute")
_LENGTH_WORDS = ("any", "even", "block")


@dataclass(frozen=True)
class Codec:
    """An optimizer-state codec and what it claims. docs/codecs.md explains each field."""

    encode: Callable[[Any], Any]
    decode: Callable[[Any], Any]
    _: KW_ONLY
    block: int | None = None
    signed: bool = True
    bound: float | None = None
    bound_kind: Literal["block", "value", "absolute"] = "block"
    nbytes: Callable[[Any], int] | None = None
    buffers: Callable[[Any], Any] | None = None
    save: Callable[..., Any] | None = None
    load: Callable[..., Any] | None = None
    lengths: int | str | Collection[int] | Callable[[int], bool] | None = None
    floor: float | None = None
    finite_range: float | Sequence[float] | None = None
    stochastic: bool = False
    second_moment: "Codec | str | None" = None
    tensor_scale: bool | float = False

    def __post_init__(self) -> None:
        for field, (holds, wanted) in _FIELDS.items():
            value = getattr(self, field)
            if (value is not None or field in _NEVER_NONE) and not holds(value):
                _refuse(f"{field} takes {wanted}, not {brief(value)}")
        if (self.save is None) != (self.load is None):
            _refuse("save and load go together")
        if self.tensor_scale and self.block is None:
            _refuse("tensor_scale is a scale above the blocks, so it needs block")


def takes_length(codec: Codec, length: int) -> bool:
    """Whether `lengths` allows this one. Without it, any may be tried."""
    lengths = codec.lengths
    if isinstance(lengths, str):
        lengths = {"any": 1, "even": 2}.get(lengths, codec.block or 1)
    if callable(lengths):
        return bool(lengths(length))
    if isinstance(lengths, Collection):
        return length in lengths
    return length % (lengths or 1) == 0


def magnitudes(codec: Codec) -> tuple[float, float] | None:
    """The smallest and the largest magnitude that `finite_range` covers."""
    limits: Any = codec.finite_range
    if limits is None:
        return None
    low, high = map(float, (0, limits) if _is_size(limits, math.inf) else limits)
    return max(low, 0), min(-low, high) if low < 0 and codec.signed else high


def _refuse(reason: str) -> NoReturn:
    raise ValueError(f"Codec: {reason}")


def _is_count(value: Any, least: int = 1) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= least


def _is_number(value: Any) -> bool:
    """NumPy's and ml_dtypes' scalars count, as `finfo` gives them."""
    is_scalar = isinstance(value, Real) or getattr(value, "shape", None) == ()
    return is_scalar and not isinstance(value, bool)


def _is_size(value: Any, most: float = 1e300) -> bool:
    return _is_number(value) and 0 <= float(value) <= most


def _is_range(value: Any) -> bool:
    if not isinstance(value, tuple | list):
        return _is_size(value, math.inf) and float(value) > 0
    return len(value) == 2 and all(map(_is_number, value)) and max(float(value[0]), 0) < float(value[1])


def _is_tensor_scale(value: Any) -> bool:
    if _is_number(value) and 0 < float(value) <= MAX_TENSOR_FLOOR:
        return True
    return value in (True, False)


def _is_lengths(value: Any) -> bool:
    if isinstance(value, str):
        return value in _LENGTH_WORDS or "block" in value or "multiple" in value
    if isinstance(value, Collection):
        return isinstance(value, range) or (len(value) > 0 and all(_is_count(it, 0) for it in value))
    return callable(value) or _is_count(value)


_NEVER_NONE = ("encode", "decode", "signed", "stochastic", "bound_kind", "tensor_scale")
_FIELDS: dict[str, tuple[Callable[[Any], bool], str]] = {
    **dict.fromkeys(("encode", "decode", "nbytes", "buffers", "save", "load"), (callable, "a function")),
    **dict.fromkeys(("signed", "stochastic"), (lambda it: it in (True, False), "True or False")),
    **dict.fromkeys(("bound", "floor"), (_is_size, "a finite number that is not negative")),
    "block": (lambda it: _is_count(it) and it <= MAX_BLOCK, f"None or a count from 1 to {MAX_BLOCK:,}"),
    "bound_kind": (lambda it: it in _BOUND_KINDS, "'block', 'value' or 'absolute'"),
    "lengths": (_is_lengths, "a multiple, a collection, a predicate, 'any', 'even' or 'block'"),
    "finite_range": (_is_range, "the largest magnitude or a pair (lowest, highest)"),
    "second_moment": (lambda it: isinstance(it, Codec | str), "a Codec or the name of one"),
    "tensor_scale": (_is_tensor_scale, f"True, False or a share above 0 and up to {MAX_TENSOR_FLOOR}"),
}
