"""The probes of each kind of case.

Each function takes `home`, an integer probe of a shape that the subject takes, and varies what it is about.
"""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from itertools import cycle
from math import lcm

from tensorproof.generators.matmul.layers import PackedSource, other_forms, other_settings
from tensorproof.generators.matmul.probes import Kind, Probe
from tensorproof.generators.matmul.sources import Source

Probes = Iterator[Probe]
# The batch sizes from which the subject declares other arithmetic.
Thresholds = Collection[int]

# Kernels for vectors, for a few rows and for tiles.
PATHS = (1, 5, 33)
# Each side of the sizes at which engines change from one kernel to another.
SWITCHES = (1, 2, 4, 5, 8, 9, 16, 17, 32, 33, 64, 65, 128, 129, 257, 513)
_SOME_SWITCHES = (1, 2, 5, 9, 17, 33, 129)
_BATCHES = sorted({*SWITCHES, 3, 6, 7, 12, 15, 24, 31, 48, 63, 96, 127, 255, 256, 512})
_OUTPUTS = (
    1,
    2,
    3,
    4,
    7,
    8,
    9,
    15,
    16,
    17,
    24,
    31,
    32,
    33,
    48,
    63,
    65,
    96,
    127,
    128,
    129,
    192,
    255,
    256,
    257,
)
_INPUT_TILES = (64, 128, 256, 512, 1024, 2048)
# Those of Llama's layers, and one past a signed 16-bit index.
_LONG_INPUTS = (4096, 11008, 14336, 2**15)
_STRIDED = ("padded rows", "every other byte", "column-major", "reversed rows")


def homes(source: Source) -> Probes:
    """Shapes that a kernel is most likely to take, the cheaper first. Some take only whole, wide tiles."""
    forms = list(other_forms(source.feature)) if isinstance(source, PackedSource) else []
    for form in (source, *forms):
        for outputs, inputs in ((form.usual_outputs, 512), (256, 1024)):
            yield Probe(Kind.INTEGERS, form, 1, outputs, inputs, form.usual_experts)


def basic(home: Probe, thresholds: Thresholds) -> Probes:
    return _at(home, (Kind.INTEGERS, Kind.LONE_INTEGERS, Kind.ONE_HOT), (1, 5, 32))


def one_hot(home: Probe, thresholds: Thresholds) -> Probes:
    yield from _at(home, [Kind.ONE_HOT, Kind.LONE_INTEGERS], _around((*_SOME_SWITCHES, 513), thresholds))
    yield from _at(home, [Kind.ORDINARY_VALUES], _around(SWITCHES, thresholds))


def batches(home: Probe, thresholds: Thresholds) -> Probes:
    """Small batches come again after the large, whose leftovers a workspace may keep."""
    yield from _at(home, [Kind.INTEGERS], (*_around(_BATCHES, thresholds), 3, 1))
    odd = _shaped(home, outputs=home.outputs + 1, inputs=_odd_blocks(home.source, 96))
    yield from _at(
        replace(odd, fallback=replace(odd, outputs=home.outputs)),
        [Kind.INTEGERS],
        _around((2, 3, 9, 17, 65, 129), thresholds),
    )


def outputs(home: Probe, thresholds: Thresholds) -> Probes:
    extents = dict.fromkeys(_up(extent, home.source.output_step) for extent in _OUTPUTS)
    for extent, inputs in zip(extents, cycle((256, _odd_blocks(home.source, 96)))):
        probe = _shaped(home, outputs=extent, inputs=inputs)
        yield from _at(replace(probe, fallback=replace(probe, inputs=home.inputs)), [Kind.INTEGERS], PATHS)


def inputs(home: Probe, thresholds: Thresholds) -> Probes:
    source = home.source
    steps = {source.input_step, source.block, lcm(source.block, 32)}
    extents = {count * step for step in steps for count in (1, 2, 3, 4, 5, 7, 9)}
    extents |= {_up(tile, step) + side * step for step in steps for tile in _INPUT_TILES for side in (-1, 1)}
    if source.input_step == 1:
        extents |= {8, 12, 16, 24, 36, 40, 48, 100}
    for extent, outputs in zip(sorted(extents - {0}), cycle((16, 19))):
        yield from _at(_narrow(home, outputs, extent), [Kind.INTEGERS], PATHS)


def long(home: Probe, thresholds: Thresholds) -> Probes:
    yield from _at(_narrow(home, 16, 4096), [Kind.INTEGERS], (1, 2, 9, 33, 129))
    for extent in _LONG_INPUTS:
        odd = _odd_blocks(home.source, extent)
        yield from _at(_narrow(home, 16 if extent < 2**14 else 4, odd), [Kind.INTEGERS], PATHS)


def tall(home: Probe, thresholds: Thresholds) -> Probes:
    """With the smallest blocks that the scheme has, so that the inputs can be no multiple of 64."""
    others = other_settings(home.source) if isinstance(home.source, PackedSource) else ()
    finest = min((home.source, *others), key=lambda source: max(source.block, 32))
    for source, outputs in ((finest, 1024), (finest, 1031), (home.source, 4104)):
        inputs = _odd_blocks(source, 96 if source.block < 256 or outputs == 1024 else 1)
        probe = _shaped(replace(home, source=source), outputs=outputs, inputs=inputs)
        whole_tiles = replace(home, outputs=_up(outputs, home.outputs))
        yield from _at(replace(probe, fallback=whole_tiles), [Kind.INTEGERS], PATHS)


def real_size(home: Probe, thresholds: Thresholds) -> Probes:
    yield from _at(replace(home, outputs=4096, inputs=4096), [Kind.INTEGERS], (1, 16, 512))
    vocabulary = _shaped(home, outputs=70_007, inputs=lcm(home.source.block, 32))
    whole_tiles = replace(home, outputs=_up(70_007, home.outputs))
    yield from _at(replace(vocabulary, fallback=whole_tiles), [Kind.INTEGERS], (1, 17))


def small_scales(home: Probe, thresholds: Thresholds) -> Probes:
    yield from _at(home, [Kind.SMALL_SCALES], _around(SWITCHES, thresholds))
    yield from _at(home, [Kind.SUBNORMAL_SCALES], _around(_SOME_SWITCHES, thresholds))


def large_sums(home: Probe, thresholds: Thresholds) -> Probes:
    yield from _at(home, [Kind.LARGE_SUMS], _around(SWITCHES, thresholds))
    yield from _at(_narrow(home, 16, 4096), [Kind.LARGE_SUMS], PATHS)
    yield from _at(home, [Kind.LARGE_ACTIVATIONS], _around(_SOME_SWITCHES, thresholds))


def extremes(home: Probe, thresholds: Thresholds) -> Probes:
    return _at(home, (Kind.EXTREMES, Kind.ZEROS), _around(_SOME_SWITCHES, thresholds))


def rounding(home: Probe, thresholds: Thresholds) -> Probes:
    return _at(home, [Kind.BETWEEN_CODES], _around(SWITCHES, thresholds))


def gaussian(home: Probe, thresholds: Thresholds) -> Probes:
    yield from _at(home, [Kind.GAUSSIAN], PATHS)
    yield from _at(_narrow(home, 16, 4096), [Kind.GAUSSIAN], PATHS)


def disputed(home: Probe, thresholds: Thresholds) -> Probes:
    return _at(home, (Kind.NAN, Kind.TINY, Kind.HUGE), PATHS)


def strided(home: Probe, thresholds: Thresholds) -> Probes:
    for layout in _STRIDED:
        yield from _at(replace(home, layout=layout), [Kind.INTEGERS], PATHS)


def each_path(home: Probe, thresholds: Thresholds) -> Probes:
    yield from _at(home, [Kind.INTEGERS], PATHS)
    if home.source.can_stack and not home.experts:
        yield from _at(replace(home, experts=3), [Kind.INTEGERS], PATHS[1:])


def experts(home: Probe, thresholds: Thresholds) -> Probes:
    yield from _at(replace(home, experts=5), [Kind.INTEGERS], (1, 2, 5, 9, 33, 129, 513))
    yield from _at(replace(home, experts=3), [Kind.ONE_HOT], PATHS)
    yield from _at(replace(home, experts=1), [Kind.INTEGERS], PATHS)
    odd = _shaped(replace(home, experts=3), outputs=33, inputs=_odd_blocks(home.source, 96))
    yield from _at(replace(odd, fallback=replace(odd, outputs=home.outputs)), [Kind.INTEGERS], PATHS)
    # More than a byte can number.
    many = _shaped(replace(home, experts=260), outputs=4, inputs=lcm(home.source.block, 32))
    yield from _at(
        replace(many, fallback=_shaped(many, outputs=16, inputs=many.inputs)), [Kind.INTEGERS], (1, 65)
    )


def settings(home: Probe, thresholds: Thresholds) -> Probes:
    for source in other_settings(home.source) if isinstance(home.source, PackedSource) else ():
        probe = replace(home, source=source, inputs=_up(home.inputs, source.block))
        probe = replace(probe, experts=source.usual_experts, outputs=max(home.outputs, source.usual_outputs))
        yield from _at(probe, (Kind.INTEGERS, Kind.ONE_HOT), (1, 33))
        yield from _at(_shaped(probe, outputs=33, inputs=_odd_blocks(source, 96)), [Kind.INTEGERS], [5])


def _at(probe: Probe, kinds: Iterable[Kind], batches: Collection[int]) -> Probes:
    for kind in kinds:
        for batch in batches:
            fallback = probe.fallback and replace(probe.fallback, kind=kind, batch=batch)
            yield replace(probe, kind=kind, batch=batch, fallback=fallback)


def _around(batches: Iterable[int], thresholds: Thresholds) -> list[int]:
    return sorted({*batches, *thresholds, *(size - 1 for size in thresholds)} - {0})


def _shaped(probe: Probe, outputs: int, inputs: int) -> Probe:
    """The least shape of at least these sides that the format can store."""
    source = probe.source
    step = source.block if inputs == 256 else source.input_step
    return replace(probe, outputs=_up(outputs, source.output_step), inputs=_up(inputs, step))


def _narrow(home: Probe, outputs: int, inputs: int) -> Probe:
    """Few outputs are cheap. A kernel that refuses them gets its usual number."""
    probe = _shaped(home, outputs, inputs)
    return replace(probe, fallback=replace(probe, outputs=home.outputs))


def _odd_blocks(source: Source, least: int) -> int:
    """An odd number of blocks with so many inputs, or more. Without blocks, 32 inputs count as one."""
    block = source.block if source.block > 1 else 32
    count = max(-(-least // block), 3 if least > 1 else 1)
    return (count | 1) * block


def _up(extent: int, step: int) -> int:
    return -(-extent // step) * step
