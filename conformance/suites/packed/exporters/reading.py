"""A packed layer as codes, levels and scales."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tensorproof.conformance.compare.quantized.stored import Stored
from tensorproof.conformance.compare.tolerances import choosing_error, ulp
from tensorproof.reference.dtypes.blocks.terms import Array
from tensorproof.reference.dtypes.plain import roundoff
from tensorproof.reference.packed.flat import FlatLayer
from tensorproof.reference.packed.grids import GridLayer
from tensorproof.reference.packed.layer import Factors, Layer

# Half the widest step of bitsandbytes' 8-bit table, and the pitch of the grid on which it looks a value up.
_NESTED_ROUNDING = 0.00704 + 2.0**-15


def whole_factors(layer: Layer) -> Factors:
    return layer.factors(0, range(layer.shape[0]))


def block_of(layer: Layer) -> tuple[int, int]:
    """The outputs and inputs under one scale, with 0 for all of them."""
    if isinstance(layer, FlatLayer):
        return 1, layer.state["blocksize"]
    assert isinstance(layer, GridLayer)
    return layer.parts["scale"].layout.block


def stored_layer(layer: Layer, factors: Factors, weight: Array, types: Sequence[str]) -> Stored:
    """`types` are the float types in which the exporter may have computed, besides the model's."""

    def full(term: Array | float | None) -> Array:
        return np.broadcast_to(np.asarray(0 if term is None else term, np.float64), weight.shape)

    scale, bias, zero = full(factors.whole_scale()), full(factors.bias), full(factors.zero)
    levels = np.arange(2.0**layer.bits) if factors.table is None else _finite(factors.table)
    has_offsets = factors.bias is not None or bool(np.ptp(factors.zero))
    codes = factors.codes() + zero
    if not has_offsets:
        # A zero point that all share is only how the codes are written.
        levels, codes, zero = levels - zero.flat[0], codes - zero, full(0)
    stored_scale = full(factors.scale)
    scale_type = layer.parts["scale"].dtype if isinstance(layer, GridLayer) else "F32"
    rounding = np.abs(scale) * np.nan_to_num(ulp(stored_scale, scale_type) / np.abs(stored_scale)) / 2
    offset = bias - zero * scale
    compute = max((*types, layer.model_type), key=roundoff)
    wobble = choosing_error(np.abs(weight) + np.abs(bias), compute)
    if has_offsets and factors.bias is None:
        # The sum of a code and its zero point is rounded too, as a signed or an unsigned number.
        wobble += roundoff(compute) * np.abs(scale) * np.maximum(np.abs(codes), 2 ** (layer.bits - 1))
    if scale_type == "F16":
        # A subnormal scale moves by more than its roundoff.
        wobble = np.maximum(wobble, (np.abs(codes - zero) + 1) * rounding)
    if isinstance(layer, FlatLayer) and "weight.nested_absmax" in layer.runs:
        # bitsandbytes quantizes the scales after it has chosen the codes.
        rounding = full(_NESTED_ROUNDING * np.abs(layer.runs["weight.nested_absmax"][0]).max())
        wobble = wobble + rounding
    return Stored(
        weights=weight.astype(np.float64),
        values=full(factors.values()),
        codes=codes,
        scale=scale,
        offset=offset,
        levels=levels,
        usual=(max(levels[0], -127) if levels[-1] == 127 and not has_offsets else levels[0], levels[-1]),
        groups=_groups(layer),
        has_offsets=has_offsets,
        may_be_refitted=not scale_type.startswith("F8"),
        scale_rounding=rounding,
        wobble=wobble,
    )


def _finite(table: Array) -> Array:
    return np.unique(table[np.isfinite(table)]).astype(np.float64)


def _groups(layer: Layer) -> Array:
    if not isinstance(layer, GridLayer):
        return np.arange(np.prod(layer.shape)).reshape(layer.shape) // block_of(layer)[1]
    # The layer itself spreads numbered scales, by whatever order its groups have.
    scale = layer.parts["scale"]
    numbers = np.arange(scale.grid.size, dtype=np.float32).reshape(scale.grid.shape)
    numbered = replace(layer, parts={**layer.parts, "scale": replace(scale, grid=numbers)})
    return np.broadcast_to(whole_factors(numbered).scale.astype(np.int64), layer.shape)
