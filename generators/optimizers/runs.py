"""A training run as plain data, and what has to be known of an optimizer to plan one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import prod
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Values = NDArray[np.float32]
# "padded" is dense, with memory after its end that must stay as it is. "offset" has some before it too.
Layout = Literal["dense", "padded", "offset", "transposed", "channels-last", "padded rows", "stepped"]

LR = 0.01
# The settings beside `lr` that an optimizer of each rule is given, if it takes them.
SETTINGS = {
    "adam": ("weight_decay", "betas", "eps"),
    "adamw": ("weight_decay", "betas", "eps"),
    "sgd": ("weight_decay", "momentum"),
    "lion": ("weight_decay", "betas"),
    None: ("weight_decay",),
}
# These are given only where a case is about them, or if the optimizer cannot be built without.
FURTHER_SETTINGS = {"sgd": ("nesterov", "dampening"), None: ("momentum", "betas", "eps")}


def usual_settings(rule: str | None) -> dict[str, Any]:
    return {
        "lr": LR,
        "weight_decay": 0.0,
        "betas": (0.9, 0.99) if rule == "lion" else (0.9, 0.999),
        "eps": 1e-8,
        "momentum": 0.9,
        "nesterov": False,
        "dampening": 0.0,
    }


@dataclass(frozen=True, kw_only=True)
class Setup:
    """How one optimizer is built."""

    rule: str | None
    # The names of the settings that it is given.
    taken: tuple[str, ...]
    # What its parameter groups then hold under torch's names, given or not.
    kept: Mapping[str, Any] = field(default_factory=dict)
    # Without a rule: further settings that a group holds just as the constructor is given them.
    held: tuple[str, ...] = ()
    # That of its parameters, where a case names no other.
    dtype: str = "F32"
    # Whether a run may include a small parameter, for which many optimizers have a path of its own.
    has_small: bool = True
    # And whether it may have a second group.
    has_groups: bool = True

    def settings(self, **changes: Any) -> dict[str, Any]:
        wanted = usual_settings(self.rule) | changes
        return {name: wanted[name] for name in (*self.taken, *(it for it in self.held if it in changes))}


@dataclass(frozen=True, kw_only=True)
class Parameter:
    """`start` and each step's gradient are broadcast to `shape`. A gradient may be None."""

    shape: tuple[int, ...]
    start: Values
    gradients: Sequence[Values | None]
    layout: Layout = "dense"
    gradient_layout: Layout = "dense"


@dataclass(frozen=True, kw_only=True)
class Run:
    parameters: Sequence[Parameter]
    settings: Mapping[str, Any]
    dtype: str
    # Each parameter's own settings. With any, each parameter is a group.
    groups: Sequence[Mapping[str, Any]] = ()
    # Without such settings: the last parameter is a second group.
    is_split: bool = False
    # The last group is added before this step. Steps count from 0.
    added_at: int | None = None
    # For each step, the factor on `lr`.
    rates: Sequence[float] = ()
    # The state is saved before this step.
    saved_at: int | None = None
    # The values are recorded after every so many steps.
    stride: int = 1
    # Of the random generators of torch, NumPy and Python.
    seed: int = 0

    @property
    def steps(self) -> int:
        return len(self.parameters[0].gradients)

    @property
    def is_large(self) -> bool:
        """Whether torch would spread a step over its threads."""
        return any(prod(parameter.shape) > 2**16 for parameter in self.parameters)
