"""One step of each update rule, in float64. Adam, AdamW and SGD are as torch.optim documents them."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

Wide = NDArray[np.float64]


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Under torch's names. Each rule reads those that it has."""

    lr: float
    weight_decay: float = 0.0
    betas: tuple[float, float] = (0.9, 0.999)
    eps: float = 1e-8
    amsgrad: bool = False
    momentum: float = 0.0
    dampening: float = 0.0
    nesterov: bool = False


@dataclass
class State:
    """What a rule keeps for one parameter. A step changes it in place."""

    steps: int = 0
    first: Wide = field(default_factory=partial(np.zeros, ()))
    second: Wide = field(default_factory=partial(np.zeros, ()))
    # The largest second moment so far, for AMSGrad.
    peak: Wide = field(default_factory=partial(np.zeros, ()))


# From the values and their gradient to the next values.
Step = Callable[[Wide, Wide, State, Settings], Wide]


def adam(values: Wide, gradient: Wide, state: State, settings: Settings) -> Wide:
    beta1, beta2 = settings.betas
    gradient = gradient + settings.weight_decay * values
    state.steps += 1
    state.first = beta1 * state.first + (1 - beta1) * gradient
    state.second = beta2 * state.second + (1 - beta2) * gradient**2
    state.peak = np.maximum(state.peak, state.second)
    first = state.first / (1 - beta1**state.steps)
    second = (state.peak if settings.amsgrad else state.second) / (1 - beta2**state.steps)
    return np.asarray(values - settings.lr * first / (np.sqrt(second) + settings.eps))


def adamw(values: Wide, gradient: Wide, state: State, settings: Settings) -> Wide:
    return adam(decayed(values, settings), gradient, state, replace(settings, weight_decay=0))


def sgd(values: Wide, gradient: Wide, state: State, settings: Settings) -> Wide:
    gradient = gradient + settings.weight_decay * values
    state.steps += 1
    if not settings.momentum:
        return values - settings.lr * gradient
    # The first gradient starts the buffer, undamped.
    share = 1 if state.steps == 1 else 1 - settings.dampening
    state.first = settings.momentum * state.first + share * gradient
    direction = gradient + settings.momentum * state.first if settings.nesterov else state.first
    return values - settings.lr * direction


def lion(values: Wide, gradient: Wide, state: State, settings: Settings) -> Wide:
    """Chen et al., "Symbolic Discovery of Optimization Algorithms", 2023."""
    beta1, beta2 = settings.betas
    direction = np.sign(beta1 * state.first + (1 - beta1) * gradient)
    state.steps += 1
    state.first = beta2 * state.first + (1 - beta2) * gradient
    return np.asarray(decayed(values, settings) - settings.lr * direction)


def decayed(values: Wide, settings: Settings) -> Wide:
    """Decoupled decay, which passes the moments by."""
    return values * (1 - settings.lr * settings.weight_decay)


STEPS: dict[str, Step] = {"adam": adam, "adamw": adamw, "sgd": sgd, "lion": lion}
