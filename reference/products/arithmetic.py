"""What a subject's declarations say of one product: one kind of weight, one type of x, one batch size."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import reduce
from math import gcd
from typing import Any

from tensorproof.reference.declares import ARITHMETIC_FIELDS, WHOLE_ROW, Declares, Group
from tensorproof.reference.dtypes.plain import roundoff
from tensorproof.reference.dtypes.table import DTYPES
from tensorproof.reference.packed.schemes import schemes_named

# A power of two that is longer than any row.
_ROW = 2**30


@dataclass(frozen=True)
class Arithmetic:
    """The fields are those of `Declares`, each with one value. `input` is the dtype of x."""

    input: str = "F32"
    outputs: tuple[str, ...] = ("F32",)
    compute: str = "F32"
    accumulate: str = "F32"
    int8_activations: Group = None
    fp8_activations: Group = None

    @property
    def group(self) -> int:
        """How many activations share a scale, or 0 if they are not quantized."""
        group = self.int8_activations or self.fp8_activations or 0
        return _ROW if group == WHOLE_ROW else int(group)

    @property
    def peak(self) -> int:
        """The code of a group's largest activation, or 1 if they are not quantized."""
        if self.int8_activations:
            return 127
        return 448 if self.fp8_activations else 1

    @property
    def run(self) -> int:
        """The shortest group that such a kernel may use on another of its paths."""
        return gcd(self.group, 128 if self.fp8_activations else 32) if self.group else 1

    @property
    def stages(self) -> tuple[str, str]:
        return self.compute, self.accumulate


def arithmetic_of(
    declares: Declares, feature: str, input_type: str, batch: int, is_stack: bool = False
) -> Arithmetic:
    """`feature` is the weight's dtype or scheme. Raises `ValueError` for declarations that make no sense.

    An expert may get any part of a batch, so a stack has the loosest of what is declared up to that size.
    """
    sizes = [size for size in (1, *declares.from_batch) if size < batch] if is_stack else []
    return reduce(_loosest, (_at_batch(declares, feature, input_type, size) for size in (batch, *sizes)))


def _loosest(first: Arithmetic, second: Arithmetic) -> Arithmetic:
    compute, accumulate = (max(pair, key=roundoff) for pair in zip(first.stages, second.stages, strict=True))
    return replace(max(first, second, key=lambda it: it.group), compute=compute, accumulate=accumulate)


def _at_batch(declares: Declares, feature: str, input_type: str, batch: int) -> Arithmetic:
    values = {}
    own = {name: getattr(declares, name) for name in ("outputs", *ARITHMETIC_FIELDS)}
    for fields in (own, *(changes for size, changes in declares.from_batch.items() if size <= batch)):
        for name, value in fields.items():
            if not isinstance(value, Mapping):
                values[name] = value
            elif keys := _keys_for(value, feature, input_type):
                values[name] = value[keys[0]]
    arithmetic = Arithmetic(input_type, **values)
    if arithmetic.int8_activations and arithmetic.fp8_activations:
        raise ValueError(f"both int8_activations and fp8_activations apply to {feature} at M={batch}")
    return arithmetic


def declared_by_scheme(declares: Declares, field: str, feature: str, input_type: str) -> Any:
    """A field that may be given alone, by scheme or by the dtype of the input. Raises `ValueError`."""
    value = getattr(declares, field)
    if not isinstance(value, Mapping):
        return value
    keys = _keys_for(value, feature, input_type)
    return value[keys[0]] if keys else getattr(Declares, field)


def _keys_for(values: Mapping[str, Any], feature: str, input_type: str) -> list[str]:
    """The most particular first."""
    schemes = [key for key in values if key not in DTYPES and feature in schemes_named([key])]
    return [key for key in (feature, *sorted(schemes, key=len, reverse=True), input_type) if key in values]
