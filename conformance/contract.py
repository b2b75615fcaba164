"""What an adapter may define: hooks, declarations and codecs."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, fields
from difflib import get_close_matches
from typing import Any, Literal

from tensorproof.reference.dtypes import DTYPES

HOOKS = (
    "load_safetensors",
    "load_safetensors_dir",
    "load_gguf",
    "load_gguf_split",
    "slice_safetensors",
    "save_safetensors",
    "save_gguf",
    "dequantize",
    "dequantize_into",
    "quantize",
    "dequantize_packed",
    "CODECS",
)


class Unsupported(Exception):
    """Raised by a hook that lacks a feature. It excuses nothing that is declared or mandatory."""


def suggestion(word: str, choices: Collection[str]) -> str:
    """A hint to append to a message about an unknown word, or nothing."""
    by_folded = {choice.casefold(): choice for choice in choices}
    close = get_close_matches(word.casefold(), by_folded, n=1)
    return f" Did you mean {by_folded[close[0]]}?" if close else ""


@dataclass(frozen=True, kw_only=True)
class Declares:
    """What a subject must do, and its honest limits. docs/adapters.md explains each field."""

    dtypes: Collection[str] | None = None
    schemes: Collection[str] | None = None
    arrays: Literal["numpy", "torch", "cupy"] = "numpy"
    device: Literal["cpu", "cuda"] = "cpu"
    compute: str | Mapping[str, str] = "F32"
    outputs: Sequence[str] = ("F32",)
    zero_point_form: bool = False
    overflow: str | Mapping[str, str] | None = None
    strided: bool = True
    alignment: int = 1
    graphs: bool = False
    header_only: bool = False
    pads_rank: bool = False
    raw_bytes: Collection[str] = ()
    widens: Collection[str] = ()

    def __post_init__(self) -> None:
        for field in ("dtypes", "outputs", "raw_bytes", "widens"):
            if (names := getattr(self, field)) is None:
                continue
            if isinstance(names, str):
                raise TypeError(f"Declares: {field} takes a collection of names, such as [{names!r}]")
            object.__setattr__(self, field, tuple(_choice(field, name, DTYPES) for name in names))
        _choice("arrays", self.arrays, ("numpy", "torch", "cupy"))
        _choice("device", self.device, ("cpu", "cuda"))

    def changed(self) -> dict[str, Any]:
        """The fields that differ from their defaults, as JSON values."""
        values = {
            it.name: getattr(self, it.name) for it in fields(self) if getattr(self, it.name) != it.default
        }
        return {name: _as_json(value) for name, value in values.items()}


def _choice(field: str, value: object, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"Declares: {field} cannot hold {value!r}.{suggestion(str(value), choices)}")
    return str(value)


def _as_json(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    return sorted(value) if isinstance(value, Collection) and not isinstance(value, str) else value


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
