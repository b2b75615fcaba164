"""The runs of each case.

A compiled optimizer compiles anew for each shape, layout and setting but `lr`, so the cases share those.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import repeat
from typing import Any

import numpy as np

from tensorproof.generators.optimizers import gradients
from tensorproof.generators.optimizers.gradients import RUN, SHAPE, SMALL, level, levels, ordinary, signed
from tensorproof.generators.optimizers.runs import LR, Layout, Parameter, Run, Setup

Plan = Callable[[Setup], Iterator[Run]]

DECAY = {"weight_decay": 0.1}
# Far from every default. Beside the small gradients, this `eps` halves a step.
OTHER = {"betas": (0.7, 0.95), "eps": SMALL, "momentum": 0.7}
TINY_SHAPE = (3, 5)
RAGGED_SHAPE = (2 * RUN + 131,)
_LOSSLESS_STEPS = 50
_ZERO = np.zeros((), np.float32)


def run_of(setup: Setup, *parameters: Parameter, **changes: Any) -> Run:
    return Run(parameters=parameters, settings=setup.settings(**changes), dtype=setup.dtype)


def _small(setup: Setup, parameter: Parameter) -> list[Parameter]:
    return [parameter] if setup.has_small else []


def _times(parameter: Parameter, factors: Iterable[Any]) -> Parameter:
    """Each step's gradient times its factor. Adding zero makes every zero a positive one."""
    pairs = zip(parameter.gradients, factors, strict=False)
    return replace(parameter, gradients=[gradient * factor + _ZERO for gradient, factor in pairs])


def basic(setup: Setup) -> Iterator[Run]:
    yield run_of(setup, signed("basic"))


def twin_halves(setup: Setup, steps: int) -> Run:
    """The halves of the parameter have the same inputs, so only random rounding can part them."""
    half = ordinary("halves", steps, shape=(SHAPE[0] // 2, SHAPE[1]))
    doubled = [np.concatenate([values, values]) for values in (half.start, *half.gradients)]
    return run_of(setup, Parameter(shape=SHAPE, start=doubled[0], gradients=doubled[1:]))


def first_step(setup: Setup) -> Iterator[Run]:
    yield run_of(setup, *(ordinary(f"first {scale}", 1, scale=scale) for scale in (1, 1e-8, 100)))


def first_step_with_decay(setup: Setup) -> Iterator[Run]:
    yield run_of(setup, replace(ordinary("first", 1), start=gradients.bell(SHAPE, "decay")), **DECAY)


def _lossless(setup: Setup, steps: int = _LOSSLESS_STEPS, **changes: Any) -> Run:
    betas = setup.settings(**changes).get("betas")
    # Under coupled decay, a positive start keeps the moments of the small gradients positive.
    start = 2 if "weight_decay" in changes else 0.25
    parameters = [level(levels(setup, str(scale), steps, betas), start, scale) for scale in (1, SMALL)]
    return run_of(setup, *parameters, **changes)


def lossless(**changes: Any) -> Plan:
    return lambda setup: iter([_lossless(setup, **changes)])


def lossless_with_small(**changes: Any) -> Plan:
    def plan(setup: Setup) -> Iterator[Run]:
        run = _lossless(setup, **changes)
        small = _small(setup, replace(run.parameters[-1], shape=TINY_SHAPE))
        yield replace(run, parameters=[*run.parameters, *small])

    return plan


def with_further(name: str, value: object) -> Plan:
    def plan(setup: Setup) -> Iterator[Run]:
        run = _lossless(setup)
        yield replace(run, settings={**run.settings, name: value})

    return plan


def long(setup: Setup) -> Iterator[Run]:
    """Past 256, where a count in one byte wraps and one in BF16 stops."""
    yield replace(run_of(setup, level(levels(setup, "long", 320), start=0.25)), stride=16)


def blocks(setup: Setup) -> Iterator[Run]:
    yield run_of(setup, gradients.in_runs(setup, _LOSSLESS_STEPS, SHAPE))


def coasting(setup: Setup) -> Iterator[Run]:
    """Four steps with gradients of both signs, then six on the stored state alone."""
    gradient = gradients.signs(SHAPE, "coasting") * (1 + gradients.uniform(SHAPE, "coasting")) / 2
    start = gradients.weights(SHAPE, "coasting")
    yield run_of(setup, Parameter(shape=SHAPE, start=start, gradients=[gradient] * 4 + [_ZERO] * 6))


def _sized(setup: Setup, shape: tuple[int, ...], steps: int) -> Parameter:
    # Runs would end inside some rows, which may be the blocks.
    if setup.rule is None or (len(shape) == 2 and RUN % shape[1]):
        parameter = level(levels(setup, "size", steps), start=1 / 32, shape=shape)
    else:
        parameter = gradients.in_runs(setup, steps, shape)
    if setup.rule:
        # No later step reads what this one stores, so it can tell all elements apart.
        last = np.asarray(8 * gradients.signs(shape, "size"), np.float32)
        parameter = replace(parameter, gradients=[*parameter.gradients, last])
    return replace(parameter, layout="padded", gradient_layout="padded")


def sizes(*shapes: tuple[int, ...], steps: int = 6) -> Plan:
    """Without a rule, a run of the usual shape follows, which shows what to expect."""

    def plan(setup: Setup) -> Iterator[Run]:
        yield run_of(setup, *(_sized(setup, shape, steps) for shape in shapes))
        if setup.rule is None:
            yield run_of(setup, _sized(setup, SHAPE, steps))

    return plan


def _own_settings(setup: Setup) -> list[dict[str, Any]]:
    """A group can have only the settings that groups hold."""
    other = {name: it for name, it in OTHER.items() if name in (setup.kept if setup.rule else setup.held)}
    wanted: list[dict[str, Any]] = [{"lr": 3 * LR, **DECAY}, {}, {"lr": LR / 2, **other}]
    return [
        {name: value for name, value in own.items() if name in setup.taken + setup.held} for own in wanted
    ]


def _for_group(setup: Setup, index: int) -> Parameter:
    """Large weights show the decay, and small gradients show `eps`."""
    scale = SMALL if index == 2 and setup.rule in ("adam", "adamw") else 1
    return replace(ordinary(f"group {index}", scale=scale), start=gradients.bell(SHAPE, "decay"))


def groups(setup: Setup) -> Iterator[Run]:
    """Then each group alone, with its settings given to the constructor."""
    own = _own_settings(setup)
    parameters = [_for_group(setup, index) for index in range(len(own))]
    yield replace(run_of(setup, *parameters), groups=own)
    for parameter, settings in zip(parameters, own, strict=True):
        yield run_of(setup, parameter, **settings)


def added_group(setup: Setup) -> Iterator[Run]:
    """Then each group alone, from its first step."""
    own, early, late = _own_settings(setup)[0], ordinary("early"), _for_group(setup, 0)
    waiting = replace(late, gradients=[None] * 3 + list(late.gradients[3:]))
    yield replace(run_of(setup, early, waiting), groups=[{}, own], added_at=3)
    yield run_of(setup, early)
    yield run_of(setup, replace(late, gradients=late.gradients[3:]), **own)


def scheduled(setup: Setup) -> Iterator[Run]:
    """A rate that is halved before the first step, then the constructor's half and whole, then a schedule."""
    parameter = signed("scheduled")
    yield replace(run_of(setup, parameter), rates=[0.5] * 8)
    yield run_of(setup, parameter, lr=LR / 2)
    yield run_of(setup, parameter)
    warm_up_and_fall = [0, 0.25, 0.5, 1, 1, 2, 0.5, 0.5, 0.125, 0, 0, 0]
    yield replace(_lossless(setup, len(warm_up_and_fall), **DECAY), rates=warm_up_and_fall)


def without_gradient(setup: Setup) -> Iterator[Run]:
    """One parameter never has a gradient, and one stops having any. The last is busy throughout."""
    never, stopping = (replace(ordinary(it), start=gradients.bell(SHAPE, "decay")) for it in ("a", "b"))
    never = replace(never, gradients=[None] * 8)
    stopping = replace(stopping, gradients=[*stopping.gradients[:4], *[None] * 4])
    yield run_of(setup, never, stopping, ordinary("c"), **DECAY)


def with_pauses(setup: Setup) -> Iterator[Run]:
    """A parameter that starts late and pauses, between two equal busy ones. Then it has no idle steps."""
    busy, steady = level(levels(setup, "busy", 16), start=0.25), level(levels(setup, "steady", 9), start=0.25)
    paused = [*[None] * 4, *steady.gradients[:5], *[None] * 3, *steady.gradients[5:]]
    yield run_of(setup, busy, replace(steady, gradients=paused), busy)
    yield run_of(setup, steady)


def unused(setup: Setup) -> Iterator[Run]:
    """Rows, single elements, whole blocks and a whole tensor whose gradient is always zero.

    They start at zero, where no decay moves them and the least move shows.
    """
    rows, columns = np.indices(SHAPE)
    masks = (rows % 4 != 1, columns % 16 != 5, rows < SHAPE[0] // 2, rows < 0)
    busy = ordinary("unused", 100)
    parameters = [replace(_times(busy, repeat(is_used)), start=busy.start * is_used) for is_used in masks]
    yield replace(run_of(setup, *parameters), stride=5)


def decaying(setup: Setup) -> Iterator[Run]:
    yield run_of(setup, ordinary("a"), *_small(setup, ordinary("b", shape=TINY_SHAPE)), **DECAY)


def repeated(setup: Setup) -> Iterator[Run]:
    yield run_of(setup, ordinary("a"), ordinary("b"))


def side_by_side(setup: Setup) -> Iterator[Run]:
    """Parameters of one shape and very different gradients. Then each alone."""
    parameters = [ordinary(label, scale=scale) for label, scale in (("a", 1), ("b", 1000), ("c", 0.01))]
    yield run_of(setup, *parameters)
    for parameter in parameters:
        yield run_of(setup, parameter)


def two_optimizers(setup: Setup) -> Iterator[Run]:
    yield run_of(setup, ordinary("a"))
    yield run_of(setup, ordinary("b", scale=8), lr=3 * LR, **DECAY)


def with_nan(setup: Setup) -> Iterator[Run]:
    """One NaN in the third gradient of the middle parameter. Then the same without it."""
    before, middle, after = map(ordinary, "abc")
    spoiled = np.array(middle.gradients[2])
    spoiled.flat[300] = np.nan
    with_it = replace(middle, gradients=[*middle.gradients[:2], spoiled, *middle.gradients[3:]])
    yield run_of(setup, before, with_it, after)
    yield run_of(setup, before, middle, after)


def laid_out(layout: Layout, gradient_layout: Layout) -> Plan:
    """Then the dense twin."""

    def plan(setup: Setup) -> Iterator[Run]:
        dense = signed("layout", shape=(16, 32, 4, 4) if layout == "channels-last" else SHAPE)
        yield run_of(setup, replace(dense, layout=layout, gradient_layout=gradient_layout))
        yield run_of(setup, dense)

    return plan


def in_bf16(setup: Setup) -> Iterator[Run]:
    """One ordinary step, and a short lossless run. Each is followed by its twin in F32."""
    for parameter in (ordinary("bf16", 1), gradients.in_runs(setup, 8, SHAPE)):
        for dtype in ("BF16", "F32"):
            yield replace(run_of(setup, parameter), dtype=dtype)


def resumed(dtype: str) -> Plan:
    """One parameter is too small for low-bit state, one has none, and one is in a second group.

    The rate changes on both sides.
    """

    def plan(setup: Setup) -> Iterator[Run]:
        idle = replace(ordinary("c", 0), gradients=[None] * 10)
        small = _small(setup, ordinary("b", 10, TINY_SHAPE))
        run = run_of(setup, ordinary("a", 10), *small, idle, ordinary("d", 10))
        if setup.has_groups:
            run = replace(run, parameters=[*run.parameters, ordinary("e", 10)], is_split=True)
        yield replace(run, dtype=dtype or setup.dtype, saved_at=5, rates=[1] * 4 + [0.5] * 3 + [0.75] * 3)

    return plan


def state_sizes(setup: Setup) -> Iterator[Run]:
    yield run_of(setup, ordinary("size", 2))
    yield run_of(setup, ordinary("size", 2, RAGGED_SHAPE))
    yield replace(run_of(setup, ordinary("size", 2)), dtype="BF16")


def _kinds_of_gradient(steps: int) -> Iterator[Parameter]:
    """Normal ones; the same times about exp(2z) for each element; and one in twenty of them."""
    plain = ordinary("quality", steps)
    scales = np.ldexp(np.float32(1), np.rint(3 * gradients.bell(SHAPE, "scales")).astype(np.int32))
    yield plain
    yield _times(plain, repeat(scales))
    yield _times(plain, (gradients.uniform(SHAPE, f"kept {step}") < 0.05 for step in range(steps)))


def hard_gradients(setup: Setup) -> Iterator[Run]:
    yield run_of(setup, *_kinds_of_gradient(60))


def drifting(setup: Setup) -> Iterator[Run]:
    """Then steps of 1e-4 on BF16 weights of 1, each of which is under half the gap to the next value."""
    yield replace(run_of(setup, *_kinds_of_gradient(60)), stride=60)
    steady = level(np.ones(200, np.float32), start=1)
    yield replace(run_of(setup, steady, lr=1e-4), dtype="BF16", stride=200)
