"""A layer's tensors and config as they were handed in, checked as they are read."""

import json
from collections.abc import Callable, Collection, Mapping, Sequence
from copy import copy
from typing import Any, Self

import numpy as np

from tensorproof.reference.dtypes.blocks.terms import Array
from tensorproof.reference.packed.arrays import as_array, dtype_of
from tensorproof.reference.text import brief

FLOATS = ("F32", "F16", "BF16")
# Bytes that hold an exponent.
EXPONENTS = ("U8", "F8_E8M0")
_MAX_JSON_TENSOR_BYTES = 2**16
# A tensor's values are looked at so many at a time, which any memory budget has room for.
_INSPECTED_ELEMENTS = 2**14

Config = Mapping[str, Any]
# Turns a view into a mapped file into a copy, so that the file's pages do not count as memory in use.
Fetch = Callable[[Array], Array]


class InvalidLayer(ValueError):
    """The config names no known scheme, or the tensors do not fit it."""


class UnknownPacking(InvalidLayer):
    """The checkpoint may be sound, but something in it is not understood."""


class Settings:
    """One object of a config. A null counts as absent."""

    def __init__(self, values: Any, where: str = "the config") -> None:
        if not isinstance(values, Mapping):
            raise InvalidLayer(f"{where} is {brief(values)}, not an object")
        self.values, self.where = values, where

    def get(self, key: str, default: Any = None) -> Any:
        value = self.values.get(key)
        return default if value is None else value

    def inner(self, key: str, default: Config | None = None) -> "Settings":
        return Settings(self.get(key, default), f"{key} in {self.where}")

    def refuse(self, key: str, wanted: str) -> InvalidLayer:
        found = f"has {key} {brief(self.values[key])}" if key in self.values else f"lacks {key}"
        return InvalidLayer(f"{self.where} {found}; it must be {wanted}")

    def choice(self, key: str, choices: Collection[Any], default: Any = None) -> Any:
        """Words are matched in any case."""
        value = self.get(key, default)
        for choice in choices:
            if isinstance(value, str) and value.lower() == str(choice).lower() and isinstance(choice, str):
                return choice
            if type(value) is type(choice) and value == choice:
                return choice
        raise self.refuse(key, f"one of {', '.join(map(str, choices))}")

    def flag(self, key: str, default: bool) -> bool:
        return bool(self.choice(key, (True, False), default))

    def size(self, key: str, default: int | None = None) -> int:
        if not _is_size(value := self.get(key, default)):
            raise self.refuse(key, "a positive integer")
        return int(value)

    def sizes(self, key: str, counts: Collection[int], default: Any = None) -> tuple[int, ...]:
        value = self.get(key, default)
        if not isinstance(value, list | tuple) or len(value) not in counts or not all(map(_is_size, value)):
            raise self.refuse(key, f"a list of {' or '.join(map(str, counts))} positive integers")
        return tuple(value)

    def block(self, key: str) -> tuple[int, int]:
        """The outputs and the inputs under one scale."""
        height, width = self.sizes(key, (2,))
        return height, width

    def group_size(self) -> int:
        """0 stands for one group a row, which a config writes as -1."""
        return 0 if self.get("group_size") == -1 else self.size("group_size")


def _is_size(value: Any) -> bool:
    return type(value) is int and 0 < value < 2**63


def parse_settings(text: str | bytes, where: str) -> Settings:
    try:
        values = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InvalidLayer(f"{where} is not JSON: {error}") from None
    return Settings(values, where)


class Given:
    """`settled` are the tensors that a reader has checked, and found to add nothing to the formula."""

    def __init__(self, tensors: Mapping[str, Any], fetch: Fetch = np.asarray) -> None:
        self.config, self.fetch, self.settled = Settings({}), fetch, set[str]()
        if not isinstance(tensors, Mapping):
            raise InvalidLayer(f"tensors must map names to arrays; it is a {type(tensors).__name__}")
        self.arrays: dict[str, Array] = {}
        for name, value in tensors.items():
            try:
                self.arrays[name] = as_array(value)
            except (TypeError, ValueError) as error:
                raise InvalidLayer(f"tensor {brief(name)} cannot be read as an array: {error}") from None

    def under(self, config: Config) -> Self:
        """The same tensors, to be read afresh under this config."""
        given = copy(self)
        given.config, given.settled = Settings(config), set()
        return given

    def either(self, *names: str) -> str:
        """The first of these names that the layer has, or else the first."""
        return next((name for name in names if name in self.arrays), names[0])

    def array(self, name: str, dtypes: Sequence[str] = (), ranks: Collection[int] = ()) -> Array:
        if name not in self.arrays:
            raise InvalidLayer(f"tensor {brief(name)} is missing; the layer has {brief(list(self.arrays))}")
        array = self.arrays[name]
        if dtypes and dtype_of(array) not in dtypes:
            raise InvalidLayer(f"tensor {brief(name)} is {dtype_of(array)}, not {' or '.join(dtypes)}")
        if ranks and (array.ndim not in ranks or not array.size):
            wanted = f"{' or '.join(map(str, ranks))} axes, none of them empty"
            raise InvalidLayer(f"tensor {brief(name)} has shape {list(array.shape)}; it must have {wanted}")
        return array

    def shaped(self, name: str, dtypes: Sequence[str], shapes: Sequence[Sequence[int]], why: str) -> Array:
        """The tensor, which must have one of these shapes. An error names the first."""
        array = self.array(name, dtypes)
        if array.shape not in map(tuple, shapes):
            found = f"tensor {brief(name)} has shape {list(array.shape)}"
            raise InvalidLayer(f"{found}, but {why} needs {list(shapes[0])}")
        return array

    def holds_only(self, name: str, value: int) -> bool:
        """Whether every element is this value, as it is in a tensor that is absent."""
        flat = self.arrays.get(name, np.empty(0)).reshape(-1)
        starts = range(0, flat.size, _INSPECTED_ELEMENTS)
        return all((self.fetch(flat[start : start + _INSPECTED_ELEMENTS]) == value).all() for start in starts)

    def settle_as_zero(self, name: str, why: str) -> None:
        if not self.holds_only(name, 0):
            raise InvalidLayer(f"the layer has a {brief(name)} that is not 0, but {why}")
        self.settled.add(name)

    def json(self, name: str) -> Settings:
        """The object that a tensor of bytes spells."""
        text, where = self.array(name, ("U8",)), f"tensor {brief(name)}"
        if text.size > _MAX_JSON_TENSOR_BYTES:
            raise InvalidLayer(f"{where} has {text.size:,} bytes; the limit is {_MAX_JSON_TENSOR_BYTES:,}")
        self.settled.add(name)
        return parse_settings(self.fetch(text).tobytes(), where)
