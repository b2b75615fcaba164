"""Adam and moving averages over a store of coded states. All of this runs inside the worker."""

import pickle
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from tensorproof.conformance.suites.base.stops import Stop
from tensorproof.conformance.suites.codecs.hosted import Hosted, unsupported
from tensorproof.conformance.suites.codecs.tasks import find_contents
from tensorproof.generators.codecs.distributions import normal, unit
from tensorproof.generators.codecs.edges import ordinary
from tensorproof.reference.codecs.codec import Codec
from tensorproof.reference.codecs.saving import restored, saved
from tensorproof.reference.codecs.states import Values
from tensorproof.reference.codecs.store import StateStore

BETAS = (0.9, 0.999)
EPSILON = 1e-8
LEARNING_RATE = 0.01
STEPS = 300
_RESUMED_AT = 8
_FLOAT32 = Codec(lambda values: values, lambda state: state)

# The factor on each element's gradient, by the count of elements and the step.
SCENARIOS: dict[str, Callable[[int, int], Any]] = {
    "plain": lambda count, step: np.float32(1),
    "mixed": lambda count, step: np.float32(0.01) ** unit(count, "curvature"),
    "small": lambda count, step: np.float32(1e-4),
    "sparse": lambda count, step: unit(count, f"kept {step}") < 0.05,
}


class Adam:
    """As in bitsandbytes and torchao, a step uses the fresh float32 moments and then stores them."""

    def __init__(self, first: Hosted | None, second: Hosted | None, count: int) -> None:
        """A moment without a codec stays in float32. So does the first, if its codec is unsigned."""
        first = first if first and first.codec.signed else None
        self.codecs = {name: _stored(it) if it else _FLOAT32 for name, it in (("m", first), ("v", second))}
        self.store = StateStore("m", self.codecs)
        self.steps = 0
        self._zeros = np.zeros(count, np.float32)

    def update(self, gradient: Values) -> Values:
        """In learning rates."""
        moments = []
        for name, beta, term in zip("mv", BETAS, (gradient, gradient * gradient), strict=True):
            moment = beta * self.store.get(name, self._zeros) + (1 - beta) * term
            self.store.put(name, moment, name)
            moments.append(moment / (1 - beta ** (self.steps + 1)))
        self.steps += 1
        update: Values = moments[0] / (np.sqrt(moments[1]) + EPSILON)
        return update


@np.errstate(all="ignore")
def average(hosted: Hosted, start: Values, target: Values, beta: float, steps: int, pins: Any) -> Values:
    """A moving average that is stored after each step. The pinned elements are held where they start."""
    store = StateStore("x", {"x": _stored(hosted)})
    store["x"] = start
    for _ in range(steps):
        store["x"] = np.where(pins, start, beta * store["x"] + (1 - beta) * target)
    return store["x"]


@np.errstate(all="ignore")
def second_update(first: Hosted, second: Hosted, gradient: Values) -> Values:
    """The update that follows this gradient and then one of zeros."""
    adam = Adam(first, second, gradient.size)
    adam.update(gradient)
    return adam.update(np.zeros_like(gradient))


def drift(first: Hosted, second: Hosted, scenario: str, count: int) -> tuple[float, float]:
    """The distance from the float32 run over that run's norm, and the ratio of their final losses."""
    target = normal(count, "target")
    exact = _descend(Adam(None, None, count), scenario, target).astype(np.float64)
    try:
        coded = _descend(Adam(first, second, count), scenario, target).astype(np.float64)
    except Stop as stop:
        # A codec may refuse a moment that has grown beyond its range.
        if stop.at != "encode":
            raise
        return np.inf, np.inf
    with np.errstate(all="ignore"):
        losses = [np.sum(np.square(it - target)) for it in (coded, exact)]
        return float(np.linalg.norm(coded - exact) / np.linalg.norm(exact)), float(losses[0] / losses[1])


@np.errstate(all="ignore")
def resume(first: Hosted, second: Hosted, count: int, scale: float) -> list[tuple[str, Values, Values]]:
    """What an unbroken run has, and what one has that was loaded from a file, each with its name."""
    gradients = [ordinary(count, f"gradient {step}") * np.float32(scale) for step in range(2 * _RESUMED_AT)]
    unbroken, resumed = Adam(first, second, count), Adam(first, second, count)
    for gradient in gradients[:_RESUMED_AT]:
        unbroken.update(gradient)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        unbroken.store.save(path := Path(folder, "moments.safetensors"))
        moments = dict(unbroken.store)
        wanted = [unbroken.update(gradient) for gradient in gradients[_RESUMED_AT:]]
        resumed.store, resumed.steps = StateStore.load(path, resumed.codecs), _RESUMED_AT
    pairs = [(f"the moment {name}", values, resumed.store[name]) for name, values in moments.items()]
    # No state holds the generator of a stochastic codec, so its later steps differ anyway.
    if not first.codec.stochastic and not second.codec.stochastic:
        for update, gradient in zip(wanted, gradients[_RESUMED_AT:], strict=True):
            pairs.append((f"update {resumed.steps + 1}", update, resumed.update(gradient)))
    return pairs


@np.errstate(all="ignore")
def _descend(adam: Adam, scenario: str, target: Values) -> Values:
    """Minimise the distance to the target under noisy gradients, until the end or the first overflow."""
    point = np.zeros_like(target)
    for step, noise in enumerate(normal(STEPS * target.size, "noise").reshape(STEPS, -1)):
        point -= LEARNING_RATE * adam.update(
            SCENARIOS[scenario](target.size, step) * (point - target + noise)
        )
        if not np.isfinite(point).all():
            break
    return point


def _stored(hosted: Hosted) -> Codec:
    """The subject's codec as a store needs it. What it saves is pickled, as `torch.save` would do."""

    def save(held: tuple[Any, int]) -> tuple[bytes, int]:
        state, length = held
        if not hosted.codec.save and isinstance(reason := find_contents(hosted, state), str):
            raise unsupported(f"{reason}; save= and load= tell the suite how to keep it")
        kept = hosted.call("save", saved, hosted.codec, state)
        try:
            return pickle.dumps(kept), length
        except Exception as error:
            raise unsupported(f"the saved state cannot be written to a file: {error}") from None

    def load(kept: tuple[bytes, int]) -> tuple[Any, int]:
        return hosted.call("load", lambda: restored(hosted.codec, pickle.loads(kept[0]))), kept[1]

    return Codec(
        lambda values: (hosted.encode(values), values.size),
        lambda held: hosted.decode(*held),
        save=save,
        load=load,
    )
