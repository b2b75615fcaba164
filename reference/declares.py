"""What an implementation says of itself."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Literal

from tensorproof.reference.dtypes.table import DTYPES, canonical_name
from tensorproof.reference.text import plain_text, suggestion

PRECISIONS = ("F32", "F16", "BF16")
OVERFLOW_RULES = ("saturate", "inf", "nan")


@dataclass(frozen=True, kw_only=True)
class Declares:
    """What a subject must do, and its honest limits. docs/adapters.md explains each field."""

    dtypes: Collection[str] | None = None
    schemes: Collection[str] | None = None
    arrays: Literal["numpy", "torch", "cupy"] = "numpy"
    device: Literal["cpu", "cuda"] = "cpu"
    compute: str | Mapping[str, str] = "F32"
    outputs: Sequence[str] | Mapping[str, Sequence[str]] = ("F32",)
    zero_point_form: bool | Mapping[str, bool] = False
    overflow: str | Mapping[str, str | None] | None = None
    strided: bool = True
    alignment: int = 1
    graphs: bool = False
    header_only: bool = False
    pads_rank: bool = False
    raw_bytes: Collection[str] = ()
    widens: Collection[str] = ()

    def __post_init__(self) -> None:
        for field in ("dtypes", "raw_bytes", "widens"):
            if (names := getattr(self, field)) is not None:
                object.__setattr__(self, field, _dtypes(field, names, DTYPES))
        # The suite checks the names of schemes, and says so if this is a lone one.
        if isinstance(self.schemes, Iterable) and not isinstance(self.schemes, str):
            schemes = (plain_text(name) if isinstance(name, str) else str(name) for name in self.schemes)
            object.__setattr__(self, "schemes", tuple(schemes))
        for field, check in _CHECKS_BY_DTYPE.items():
            value = getattr(self, field)
            if isinstance(value, Mapping):
                value = {dtype: check(item) for dtype, item in _by_dtype(field, value).items()}
            object.__setattr__(self, field, value if isinstance(value, dict) else check(value))
        for field in ("strided", "graphs", "header_only", "pads_rank"):
            if getattr(self, field) not in (True, False):
                raise ValueError(f"Declares: {field} is true or false, not {getattr(self, field)!r}")
            object.__setattr__(self, field, bool(getattr(self, field)))
        object.__setattr__(self, "arrays", _choice("arrays", self.arrays, ("numpy", "torch", "cupy")))
        object.__setattr__(self, "device", _choice("device", self.device, ("cpu", "cuda")))
        if type(self.alignment) is not int or not 1 <= self.alignment <= 2**16:
            raise ValueError(
                f"Declares: alignment is a number of bytes from 1 to 65,536, not {self.alignment!r}"
            )


def declared_for(declares: Declares, field: str, dtype: str) -> Any:
    """A field that may be given alone or by dtype. Dtypes that a mapping leaves out have the default."""
    value = getattr(declares, field)
    return value.get(dtype, getattr(Declares, field)) if isinstance(value, Mapping) else value


def changed_fields(declares: Declares) -> dict[str, Any]:
    """The fields that differ from their defaults, as JSON values."""
    values = ((field, getattr(declares, field.name)) for field in fields(declares))
    return {field.name: _as_json(value) for field, value in values if value != field.default}


def _choice(field: str, value: object, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        hint = suggestion(str(value), choices) or f" It takes: {', '.join(choices)}."
        raise ValueError(f"Declares: {field} cannot hold {value!r}.{hint}")
    return plain_text(value)


def _dtype(field: str, value: object, choices: Collection[str]) -> str:
    return _choice(field, canonical_name(value), choices)


def _dtypes(field: str, values: Any, choices: Collection[str]) -> tuple[str, ...]:
    if isinstance(values, str):
        raise TypeError(f"Declares: {field} takes a collection of names, such as [{values!r}]")
    return tuple(dict.fromkeys(_dtype(field, value, choices) for value in values))


def _by_dtype(field: str, values: Mapping[str, Any]) -> dict[str, Any]:
    keys: dict[str, str] = {}
    for key in values:
        if (dtype := _dtype(field, key, DTYPES)) in keys:
            raise ValueError(f"Declares: {field} names {dtype} twice, as {keys[dtype]!r} and {key!r}")
        keys[dtype] = key
    return {dtype: values[key] for dtype, key in keys.items()}


def _outputs(values: Any) -> tuple[str, ...]:
    outputs = _dtypes("outputs", [values] if isinstance(values, str) else values, PRECISIONS)
    if not outputs:
        raise ValueError("Declares: outputs cannot be empty")
    return tuple(name for name in PRECISIONS if name in outputs)


_CHECKS_BY_DTYPE: dict[str, Any] = {
    "compute": lambda value: _dtype("compute", value, PRECISIONS),
    "outputs": _outputs,
    "zero_point_form": bool,
    "overflow": lambda value: value and _choice("overflow", value, OVERFLOW_RULES),
}


def _as_json(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _as_json(item) for key, item in value.items()}
    return sorted(value) if isinstance(value, Collection) and not isinstance(value, str) else value
