"""What an implementation says of itself."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Literal

from tensorproof.reference.dtypes.table import DTYPES, canonical_name
from tensorproof.reference.text import plain_text, suggestion

HALVES = ("F16", "BF16")
PRECISIONS = ("F32", *HALVES)
INPUT_TYPES = (*PRECISIONS, "F8_E4M3", "F8_E5M2")
# In place of the size of a group of activations.
WHOLE_ROW = "row"
OVERFLOW_RULES = ("saturate", "inf", "nan")
# What a matrix product may do otherwise from a batch size on.
ARITHMETIC_FIELDS = ("compute", "accumulate", "int8_activations", "fp8_activations")
# Each threshold is tried on both sides, so it must be a size that the suite can make.
MAX_BATCH_THRESHOLD = 2**14

Group = int | Literal["row"] | None


@dataclass(frozen=True, kw_only=True)
class Declares:
    """What a subject must do, and its honest limits. docs/adapters.md explains each field."""

    dtypes: Collection[str] | None = None
    schemes: Collection[str] | None = None
    arrays: Literal["numpy", "torch", "cupy"] = "numpy"
    device: Literal["cpu", "cuda"] = "cpu"
    runs_on: Literal["emulated", "device"] | None = None
    compute: str | Mapping[str, str] = "F32"
    outputs: Sequence[str] | Mapping[str, Sequence[str]] = ("F32",)
    zero_point_form: bool | Mapping[str, bool] = False
    overflow: str | Mapping[str, str | None] | None = None
    compensates_error: bool | Mapping[str, bool] = False
    strided: bool = True
    alignment: int = 1
    graphs: bool = False
    header_only: bool = False
    pads_rank: bool = False
    raw_bytes: Collection[str] = ()
    widens: Collection[str] = ()
    inputs: Sequence[str] = ("F32",)
    accumulate: str | Mapping[str, str] = "F32"
    int8_activations: Group | Mapping[str, Group] = None
    fp8_activations: Group | Mapping[str, Group] = None
    from_batch: Mapping[int, Mapping[str, Any]] = field(default_factory=dict, hash=False)

    def __post_init__(self) -> None:
        for name in ("dtypes", "raw_bytes", "widens"):
            if (names := getattr(self, name)) is not None:
                object.__setattr__(self, name, _dtypes(name, names, DTYPES))
        # The suite checks the names of schemes, and says so if this is a lone one.
        if isinstance(self.schemes, Iterable) and not isinstance(self.schemes, str):
            schemes = (plain_text(name) if isinstance(name, str) else str(name) for name in self.schemes)
            object.__setattr__(self, "schemes", tuple(schemes))
        for name in _CHECKS_BY_DTYPE:
            object.__setattr__(self, name, _alone_or_by_dtype(name, getattr(self, name)))
        for name in ("strided", "graphs", "header_only", "pads_rank"):
            object.__setattr__(self, name, _flag(name, getattr(self, name)))
        object.__setattr__(self, "inputs", _some_of("inputs", self.inputs, INPUT_TYPES))
        object.__setattr__(self, "from_batch", _from_batch(self.from_batch))
        object.__setattr__(self, "arrays", _choice("arrays", self.arrays, ("numpy", "torch", "cupy")))
        object.__setattr__(self, "device", _choice("device", self.device, ("cpu", "cuda")))
        if self.runs_on is not None:
            object.__setattr__(self, "runs_on", _choice("runs_on", self.runs_on, ("emulated", "device")))
            if self.device == "cuda" or self.arrays == "cupy":
                raise ValueError("Declares: runs_on is for arrays on the host; the suite finds CUDA itself")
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
    values = {field.name: getattr(declares, field.name) for field in fields(declares)}
    usual = Declares()
    return {name: _as_json(value) for name, value in values.items() if value != getattr(usual, name)}


def _flag(field: str, value: object) -> bool:
    if value not in (True, False):
        raise ValueError(f"Declares: {field} is true or false, not {value!r}")
    return bool(value)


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


def _alone_or_by_dtype(field: str, value: Any) -> Any:
    check = _CHECKS_BY_DTYPE[field]
    if not isinstance(value, Mapping):
        return check(value)
    keys: dict[str, str] = {}
    for key in value:
        if (name := _key(field, key)) in keys:
            raise ValueError(f"Declares: {field} names {name} twice, as {keys[name]!r} and {key!r}")
        keys[name] = key
    return {name: check(value[key]) for name, key in keys.items()}


def _key(field: str, key: object) -> str:
    """Some fields may also go by scheme. The suite checks the names of those."""
    may_be_scheme = isinstance(key, str) and key.islower() and canonical_name(key) not in DTYPES
    by_scheme = (*ARITHMETIC_FIELDS, "compensates_error")
    if field in by_scheme and may_be_scheme and (field != "compute" or "-" in str(key)):
        return plain_text(str(key))
    return _dtype(field, key, DTYPES)


def _some_of(field: str, values: Any, choices: Collection[str]) -> tuple[str, ...]:
    names = _dtypes(field, [values] if isinstance(values, str) else values, choices)
    if not names:
        raise ValueError(f"Declares: {field} cannot be empty")
    return tuple(name for name in choices if name in names)


def _group(field: str, value: object) -> Group:
    if value is None or value == WHOLE_ROW:
        return None if value is None else "row"
    if type(value) is not int or value < 2:
        raise ValueError(
            f"Declares: {field} is the size of a group, such as 32, or {WHOLE_ROW!r}, not {value!r}"
        )
    return value


def _from_batch(overrides: object) -> dict[int, dict[str, Any]]:
    """In the order of the batch sizes, which a TOML file gives as text."""
    example = "such as {9: {'accumulate': 'F16'}}"
    if not isinstance(overrides, Mapping):
        raise TypeError(f"Declares: from_batch maps batch sizes to fields, {example}")
    checked: dict[int, dict[str, Any]] = {}
    for key, changes in overrides.items():
        size = int(key) if isinstance(key, str) and key.isdecimal() else key
        if type(size) is not int or not 1 <= size <= MAX_BATCH_THRESHOLD:
            raise ValueError(
                f"Declares: from_batch takes batch sizes from 1 to {MAX_BATCH_THRESHOLD:,}, not {key!r}"
            )
        if size in checked:
            raise ValueError(f"Declares: from_batch names the batch size {size} twice")
        if not isinstance(changes, Mapping):
            raise TypeError(f"Declares: from_batch maps batch sizes to fields, {example}")
        checked[size] = {
            _choice("from_batch", name, ARITHMETIC_FIELDS): _alone_or_by_dtype(name, value)
            for name, value in changes.items()
        }
    return dict(sorted(checked.items()))


_CHECKS_BY_DTYPE: dict[str, Any] = {
    "compute": lambda value: _dtype("compute", value, PRECISIONS),
    "accumulate": lambda value: _dtype("accumulate", value, PRECISIONS),
    "int8_activations": lambda value: _group("int8_activations", value),
    "fp8_activations": lambda value: _group("fp8_activations", value),
    "outputs": lambda values: _some_of("outputs", values, PRECISIONS),
    "zero_point_form": bool,
    "compensates_error": lambda value: _flag("compensates_error", value),
    "overflow": lambda value: value and _choice("overflow", value, OVERFLOW_RULES),
}


def _as_json(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _as_json(item) for key, item in value.items()}
    return sorted(value) if isinstance(value, Collection) and not isinstance(value, str) else value
