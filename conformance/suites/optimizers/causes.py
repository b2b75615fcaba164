"""Faulty siblings of the update rules. One is named only if it predicts the whole run, and no other does."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from tensorproof.conformance.core.results import Cause
from tensorproof.reference.optimizers.rules import STEPS, Settings, State, Step, Wide, decayed

Sibling = tuple[Cause, Step]
_USUAL_VALUES: dict[str, tuple[Any, ...]] = {
    "lr": (1e-3, 1e-4),
    "weight_decay": (0.0, 0.01),
    "betas": ((0.9, 0.999), (0.9, 0.99), (0.9, 0.98), (0.9, 0.95)),
    "eps": (1e-8, 1e-6),
    "momentum": (0.0, 0.9),
    "dampening": (0.0,),
    "nesterov": (False, True),
}


def siblings(rule: str, given: dict[str, Any]) -> Iterator[Sibling]:
    step = STEPS[rule]
    if given["weight_decay"]:
        yield from _of_decay(rule, step)
    # Lion shows only signs, in which many faults of its moment look alike.
    for name in ("lr", "weight_decay") if rule == "lion" else _USUAL_VALUES:
        for value in _USUAL_VALUES[name] if name in given else ():
            if value != given[name]:
                text = f"it runs as with {name}={value}, not {given[name]}"
                yield Cause("setting-ignored", text), _changed(step, **{name: value})
    yield Cause("ascends", "it goes up the gradient"), lambda values, it, *rest: step(values, -it, *rest)
    if rule != "lion":
        yield Cause("state-not-kept", "each step is taken as the first"), _forgetful(step)
    if rule == "sgd" and given["momentum"]:
        averaged = Cause("momentum-averaged", "the buffer is an average of the gradients, and not their sum")
        yield averaged, _changed(step, lr=given["lr"] * (1 - given["momentum"]))
    if rule in ("adam", "adamw"):
        yield Cause("betas-swapped", "the two betas are swapped"), _changed(step, betas=given["betas"][::-1])
        yield from _of_adam(step)


def with_late_decay(rule: str) -> Step:
    """Decoupled decay after the move, not before it."""

    def step(values: Wide, gradient: Wide, state: State, settings: Settings) -> Wide:
        return decayed(STEPS[rule](values, gradient, state, replace(settings, weight_decay=0)), settings)

    return step


def at_first_rate(rule: str, lr: float) -> Iterator[Sibling]:
    """For a run under a scheduler."""

    def stale_decay(values: Wide, gradient: Wide, state: State, settings: Settings) -> Wide:
        values = decayed(values, replace(settings, lr=lr))
        return STEPS[rule](values, gradient, state, replace(settings, weight_decay=0))

    yield Cause("rate-cached", "it keeps the constructor's rate"), _changed(STEPS[rule], lr=lr)
    yield Cause("decay-rate-cached", "the decay keeps the constructor's rate"), stale_decay


def counting_on(state: State, settings: Settings) -> None:
    """An idle step of a parameter whose group has one count."""
    state.steps += 1


def counting_on_corrected(state: State, settings: Settings) -> None:
    """The same for an Adam that stores its moments with their bias corrected. Those then stay as they are."""
    if state.steps:
        first, second = ((1 - beta ** (state.steps + 1)) / (1 - beta**state.steps) for beta in settings.betas)
        state.first, state.second = state.first * first, state.second * second
    state.steps += 1


def _changed(step: Step, **changes: Any) -> Step:
    return lambda values, gradient, state, given: step(values, gradient, state, replace(given, **changes))


def _forgetful(step: Step) -> Step:
    return lambda values, gradient, _, settings: step(values, gradient, State(), settings)


def _of_decay(rule: str, step: Step) -> Iterator[Sibling]:
    plain = _changed(step, weight_decay=0)

    def coupled(values: Wide, gradient: Wide, state: State, settings: Settings) -> Wide:
        return plain(values, gradient + settings.weight_decay * values, state, settings)

    def decoupled(values: Wide, gradient: Wide, state: State, settings: Settings) -> Wide:
        return plain(decayed(values, settings), gradient, state, settings)

    def unscaled(values: Wide, gradient: Wide, state: State, settings: Settings) -> Wide:
        return plain(values * (1 - settings.weight_decay), gradient, state, settings)

    if rule in ("adamw", "lion"):
        hint = ', as under rule="adam"' * (rule == "adamw")
        yield Cause("coupled-decay", f"the decay is added to the gradient{hint}"), coupled
    else:
        hint = ', as under rule="adamw"' * (rule == "adam")
        yield Cause("decoupled-decay", f"the decay is decoupled from the gradient{hint}"), decoupled
    yield Cause("decay-without-rate", "the decay is not multiplied by the learning rate"), unscaled


def _of_adam(step: Step) -> Iterator[Sibling]:
    """Each direction is a function of the two moments, their corrections and `eps`."""

    def towards(direction: Callable[[Wide, Wide, float, float, float], Any], ahead: int = 0) -> Step:
        def faulty(values: Wide, gradient: Wide, state: State, settings: Settings) -> Wide:
            # An infinite eps leaves only the decay, and the new moments.
            values = step(values, gradient, state, replace(settings, eps=np.inf))
            first, second = (1 - beta ** max(state.steps + ahead, 1) for beta in settings.betas)
            moved = direction(state.first, state.second, first, second, settings.eps)
            return np.asarray(values - settings.lr * moved)

        return faulty

    def sound(m: Wide, v: Wide, first: float, second: float, eps: float) -> Any:
        return m / first / (np.sqrt(v / second) + eps)

    directions: dict[tuple[str, str], Callable[[Wide, Wide, float, float, float], Any]] = {
        ("no-bias-correction", "neither moment's bias is corrected"): (
            lambda m, v, first, second, eps: sound(m, v, 1, 1, eps)
        ),
        ("no-first-correction", "the first moment's bias is not corrected"): (
            lambda m, v, first, second, eps: sound(m, v, 1, second, eps)
        ),
        ("no-second-correction", "the second moment's bias is not corrected"): (
            lambda m, v, first, second, eps: sound(m, v, first, 1, eps)
        ),
        ("correction-without-root", "the second moment's correction is applied after the root"): (
            lambda m, v, first, second, eps: sound(m, v, first, second**2, eps)
        ),
        ("eps-before-correction", "eps is added before the second moment's bias is corrected"): (
            lambda m, v, first, second, eps: sound(m, v, first, second, eps / second**0.5)
        ),
        ("eps-inside-root", "eps is added under the square root"): (
            lambda m, v, first, second, eps: m / first / np.sqrt(v / second + eps)
        ),
    }
    for words, direction in directions.items():
        yield Cause(*words), towards(direction)
    yield Cause("count-off-by-one", "the count of steps is one too high"), towards(sound, ahead=1)
    yield Cause("count-off-by-one", "the count of steps is one too low"), towards(sound, ahead=-1)
    yield Cause("count-stuck", "the count of steps stays at 1"), towards(sound, ahead=-(2**30))
