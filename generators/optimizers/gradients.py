"""Parameters and their gradients. All come from the fixed stream by exact arithmetic."""

from collections.abc import Sequence
from functools import lru_cache
from math import prod

import numpy as np

from tensorproof.generators.contents import stream
from tensorproof.generators.optimizers.runs import Parameter, Setup, Values, usual_settings

# Optimizers keep float32 state under 4,096 elements, and some do unless the size is whole blocks.
SHAPE = (64, 128)
# Equal values in so many neighbours fill whole blocks of any usual size, which then lose nothing.
RUN = 4096
# The second moment of a smaller gradient would start under 1e-12, where torchao clips its scales.
SMALL = 1e-4
# Larger tensors repeat their values. A prime, so that a misplaced power of two lands on others.
_PERIOD = 16381
# Weights so small that a BF16 one resolves a fortieth of a step.
_WEIGHT_SCALE = np.float32(1 / 32)
# How far Lion's probes lie from the gradient that would turn its sign.
_LION_MARGIN = 0.2


def uniform(shape: tuple[int, ...], label: str) -> Values:
    """Between 0 and 1, and never a half."""
    count = prod(shape)
    words = stream(f"optimizer {label}", 2 * min(count, _PERIOD)).view("<u2")
    return np.resize(((words + 0.5) / 2**16).astype(np.float32), count).reshape(shape)


@lru_cache(maxsize=256)
def bell(shape: tuple[int, ...], label: str) -> Values:
    """Nearly normal values of variance 1: the sum of six uniform ones, which is never zero."""
    count = prod(shape)
    words = stream(f"optimizer {label}", 12 * min(count, _PERIOD)).view("<u2").reshape(6, -1)
    sums = (words.sum(axis=0, dtype=np.int64) - 3 * 65535 + 0.5) * (2**0.5 / 2**16)
    values: Values = np.resize(sums.astype(np.float32), count).reshape(shape)
    values.flags.writeable = False
    return values


def signs(shape: tuple[int, ...], label: str) -> Values:
    return np.where(uniform(shape, f"signs {label}") < 0.5, np.float32(-1), np.float32(1))


def weights(shape: tuple[int, ...], label: str) -> Values:
    return np.asarray(bell(shape, f"weights {label}") * _WEIGHT_SCALE)


def ordinary(label: str, steps: int = 8, shape: tuple[int, ...] = SHAPE, scale: float = 1) -> Parameter:
    """Normal gradients, new in each step."""
    gradients = [bell(shape, f"{label} {step}") * np.float32(scale) for step in range(steps)]
    return Parameter(shape=shape, start=weights(shape, label), gradients=gradients)


def signed(label: str, steps: int = 8, shape: tuple[int, ...] = SHAPE) -> Parameter:
    """Each element keeps its sign, and all have one magnitude. How blocks are cut then changes nothing."""
    pattern = signs(shape, label)
    gradients = [pattern * size for size in 0.5 + uniform((steps,), f"sizes {label}")]
    return Parameter(shape=shape, start=weights(shape, label), gradients=gradients)


def levels(setup: Setup, label: str, steps: int, betas: Sequence[float] | None = None) -> Values:
    """One element's gradients, under which every moment stays positive. Some tables have 1 but not -1.

    They fall to a quarter early on, which shows how fast each moment forgets.
    """
    sizes = 0.5 + uniform((steps,), f"levels {label}").astype(np.float64)
    sizes[: steps // 4] *= 4
    if setup.rule == "lion":
        _probe_lion(sizes, *(betas or setup.kept.get("betas", usual_settings("lion")["betas"])))
    return sizes.astype(np.float32)


def _probe_lion(sizes: np.ndarray, beta1: float, beta2: float) -> None:
    """Under positive gradients Lion takes the same step whatever its state.

    So every third is negative: in turn a little too small and a little too large to turn the step around.
    """
    moment = 0.0
    for step in range(len(sizes)):
        margin = _LION_MARGIN if step % 2 else -_LION_MARGIN
        probe = -(1 + margin) * moment * beta1 / (1 - beta1)
        if step % 3 == 2 and beta2 * moment + (1 - beta2) * probe > 0:
            sizes[step] = probe
        moment = beta2 * moment + (1 - beta2) * sizes[step]


def level(sizes: Values, start: float, scale: float = 1, shape: tuple[int, ...] = SHAPE) -> Parameter:
    """All elements alike, so that even a decay that is added to the gradient leaves them so."""
    gradients = [np.array(size * np.float32(scale)) for size in sizes]
    return Parameter(shape=shape, start=np.array(start, np.float32), gradients=gradients)


def in_runs(setup: Setup, steps: int, shape: tuple[int, ...]) -> Parameter:
    """Gradients that are equal within each run, and differ widely between neighbouring ones."""
    scales = (1, SMALL, 1 / 32)
    kinds = np.stack([levels(setup, f"run {scale}", steps) * np.float32(scale) for scale in scales], axis=1)
    kind_of = (np.arange(prod(shape)) // RUN % len(scales)).reshape(shape)
    gradients = [np.asarray(sizes[kind_of]) for sizes in kinds]
    return Parameter(shape=shape, start=weights(shape, "runs"), gradients=gradients)
