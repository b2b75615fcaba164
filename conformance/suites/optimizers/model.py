"""What a run gives in float64, and how far a sound optimizer may end from that."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from tensorproof.generators.optimizers.runs import SETTINGS, Run, Setup, Values
from tensorproof.reference.dtypes.plain import rounded, roundoff
from tensorproof.reference.optimizers.rules import Settings, State, Step, Wide

# In learning rates. Sound AdamWs stay within 0.0003 for 50 steps. A count off by one is 0.25 off at once.
LIMIT = 0.01
# The same as a share of the way, for a longer one.
_LIMIT_OF_WAY = LIMIT / 50
# A share of the way, for a state that is rounded. Moments in plain BF16 stay within a sixth of it.
NARROW_SLACK = 0.05
# What is tried for a setting that the optimizer neither takes nor shows in its groups.
_COMMON = {
    "weight_decay": (0.0, 0.01, 0.1),
    "betas": ((0.9, 0.999), (0.9, 0.99), (0.9, 0.98), (0.9, 0.95), (0.95, 0.98)),
    "eps": (1e-8, 1e-6, 1e-7, 1e-5),
    "momentum": (0.0, 0.9),
}
# What happens to a parameter's state in a step in which it has no gradient.
Idle = Callable[[State, Settings], None]


@dataclass(frozen=True)
class Course:
    """One parameter at its start and after each recorded step. Both arrays broadcast to those of a trace."""

    values: Wide
    # The sum of its moves' sizes so far.
    way: Wide


def readings(setup: Setup, run: Run) -> Iterator[dict[str, Any]]:
    """The settings under which the optimizer runs: one set, unless some have to be guessed."""
    known = {**setup.kept, **run.settings}
    hidden = [name for name in SETTINGS[setup.rule] if name not in known]
    for guesses in product(*(_COMMON[name] for name in hidden)):
        yield known | dict(zip(hidden, guesses, strict=True))


def courses(run: Run, step: Step, settings: Mapping[str, Any], idle: Idle | None = None) -> list[Course]:
    rates = [settings["lr"] * factor for factor in run.rates or [1] * run.steps]
    by_rate = {lr: Settings(**{**settings, "lr": lr}) for lr in set(rates)}
    found = []
    for parameter in run.parameters:
        values, state = _as_given(parameter.start, run), State()
        records = [(values, np.zeros(()))]
        way = records[0][1]
        for index, gradient in enumerate(parameter.gradients):
            if gradient is None and idle:
                idle(state, by_rate[rates[index]])
            elif gradient is not None:
                moved = step(values, _as_given(gradient, run), state, by_rate[rates[index]])
                values, way = moved, way + np.abs(moved - values)
            if (index + 1) % run.stride == 0:
                records.append((values, way))
        found.append(Course(*(_stacked(arrays, parameter.shape) for arrays in zip(*records, strict=True))))
    return found


def limits(run: Run, course: Course, slack: float = 0) -> Wide:
    limit = np.maximum(LIMIT * run.settings["lr"], _LIMIT_OF_WAY * course.way) + slack * course.way
    return np.asarray(limit + rounding_of(run, course.values))


def rounding_of(run: Run, values: Any) -> Any:
    """A BF16 parameter may be rounded twice in a step, by the decay and by the move, and in any direction."""
    if run.dtype == "F32":
        return 0
    return np.cumsum(np.abs(values), axis=0) * run.stride * 4 * roundoff(run.dtype)


def _as_given(values: Values, run: Run) -> Wide:
    return np.asarray(rounded(np.asarray(values), run.dtype), np.float64)


def _stacked(arrays: tuple[Wide, ...], shape: tuple[int, ...]) -> Wide:
    """Where all elements are alike, one stands for them."""
    return np.stack(np.broadcast_arrays(np.zeros((1,) * len(shape)), *arrays)[1:])
