"""What a codec is, and what it claims."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal


@dataclass(frozen=True, kw_only=True)
class Codec:
    """An optimizer-state codec and what it claims. This release has no cases for codecs."""

    encode: Callable[[Any], Any]
    decode: Callable[[Any], Any]
    block: int | None = None
    signed: bool = True
    bound: float | None = None
    bound_kind: Literal["block", "value", "absolute"] = "block"
    nbytes: Callable[[Any], int] | None = None
    buffers: Callable[[Any], Any] | None = None
    save: Callable[..., Any] | None = None
    load: Callable[..., Any] | None = None
    lengths: Any = None
    floor: float | None = None
    finite_range: Any = None
    stochastic: bool = False
    second_moment: "Codec | None" = None
