"""The look-alike conventions: each is named, with the factors that a reader under it would use."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import numpy as np

from tensorproof.generators.packed.recipes import BNB_TABLES
from tensorproof.reference.blocks.terms import Array
from tensorproof.reference.packed.arrays import table_of
from tensorproof.reference.packed.bitsandbytes import FlatLayer
from tensorproof.reference.packed.grids import GridLayer
from tensorproof.reference.packed.layer import Factors, Layer
from tensorproof.reference.packed.parts import AWQ_NIBBLES, Part

Siblings = Iterator[tuple[str, Factors]]


def siblings(layer: Layer, factors: Factors, expert: int, rows: range) -> Siblings:
    placings = _grid_placings if isinstance(layer, GridLayer) else _flat_placings
    return chain(
        _orders(layer, factors),
        _tables(layer, factors) if factors.table is not None else (),
        _zero_points(layer, factors) if factors.table is None else (),
        _scales(layer, factors),
        placings(layer, factors, expert, rows),
    )


def _shuffled(array: Array, order: list[int], axis: int) -> Array:
    """Each whole run of `len(order)` along the axis, in that order."""
    index = np.arange(array.shape[axis])
    whole = len(index) // len(order) * len(order)
    index[:whole] = index[:whole].reshape(-1, len(order))[:, order].ravel()
    return array.take(index, axis)


def _orders(layer: Layer, factors: Factors) -> Siblings:
    plain = np.argsort(AWQ_NIBBLES)
    if layer.scheme.startswith("awq"):
        zero = np.broadcast_to(factors.zero, factors.fields.shape)
        for name, order in (
            ("GPTQ's nibble order, not AWQ's interleaving", plain),
            ("AWQ's order inverted", plain[plain]),
        ):
            fields, zeros = (_shuffled(it, order.tolist(), 0) for it in (factors.fields, zero))
            yield name, replace(factors, fields=fields, zero=zeros)
            yield f"{name}, in qzeros", replace(factors, zero=zeros)
            yield f"{name}, in qweight", replace(factors, fields=fields)
        return
    orders = {"fields taken from the top of each word": list(range(32 // layer.bits))[::-1]}
    if layer.bits == 4:
        first = (
            "the low nibble first"
            if layer.scheme.startswith("bnb")
            else "the high nibble first, as in bitsandbytes"
        )
        orders |= {
            f"the other nibble order: {first}": [1, 0],
            "GGUF's MXFP4 order, where byte j holds elements j and j + 16": [
                *range(0, 32, 2),
                *range(1, 32, 2),
            ],
            "GGUF's NVFP4 order, where byte j holds elements j and j + 8": [
                *range(0, 16, 2),
                *range(1, 16, 2),
            ],
            "AWQ's interleaved nibble order": AWQ_NIBBLES,
        }
    for name, places in orders.items():
        yield name, replace(factors, fields=_shuffled(factors.fields, places, 1))


def _tables(layer: Layer, factors: Factors) -> Siblings:
    assert factors.table is not None
    if layer.bits == 4:
        tables = {
            "the NF4 table": BNB_TABLES["bnb-nf4"],
            "bitsandbytes' FP4 table, which is not E2M1": BNB_TABLES["bnb-fp4"],
            "the E2M1 table": table_of("F4"),
            "the E2M1 table scaled to 1, which is not bitsandbytes' FP4": table_of("F4") / 6,
        }
    else:
        own = factors.table
        tables = {f"{name} codes": table_of(name) for name in ("F8_E4M3FNUZ", "F8_E5M2", "F8_E4M3")} | {
            "E4M3 without a NaN: 0x7F read as 480": np.where(np.isnan(own), np.copysign(480, own), own),
            "E4M3 with its subnormals flushed to zero": np.where(np.abs(own) < 2**-6, 0, own),
            "the codes read as unsigned integers": np.arange(256),
        }
    for name, table in tables.items():
        yield name, replace(factors, table=table.astype(np.float32))


def _zero_points(layer: Layer, factors: Factors) -> Siblings:
    half, zero = 2 ** (layer.bits - 1), factors.zero
    if factors.bias is not None:
        yield "no bias", replace(factors, bias=0 * factors.bias)
        yield "a bias that is subtracted", replace(factors, bias=-factors.bias)
        yield "biases read as zero points", replace(factors, bias=-factors.bias * factors.scale)
        yield f"signed codes, with an offset of {half}", replace(factors, zero=half)
    else:
        yield "GPTQ v2: zero points without the + 1 of v1", replace(factors, zero=zero - 1)
        yield "GPTQ v1: 1 added to each stored zero point", replace(factors, zero=zero + 1)
        yield (
            "GPTQ v1: 1 added to each stored zero point, wrapping",
            replace(factors, zero=(zero + 1) % (2 * half)),
        )
        yield "a zero point of all ones that wraps to 0", replace(factors, zero=zero % (2 * half))
        yield "a symmetric layer: the zero points were ignored", replace(factors, zero=half)
        yield "unsigned codes with no zero point", replace(factors, zero=0)
        yield "an offset that only the codes lost", replace(factors, zero=zero + half)
        yield "two's complement, not offset binary", replace(factors, fields=factors.fields ^ half, zero=half)
        yield (
            "two's complement codes and zero points",
            replace(factors, fields=factors.fields ^ half, zero=zero ^ half),
        )
    yield "sign-extended fields", replace(factors, fields=factors.fields ^ half, zero=zero + half)


def _scales(layer: Layer, factors: Factors) -> Siblings:
    scale = factors.scale
    if factors.global_scale is not None:
        other = (
            "ModelOpt's NVFP4, which multiplies"
            if factors.divides
            else "compressed-tensors' NVFP4, which divides"
        )
        yield f"{other} by the global scale", replace(factors, divides=not factors.divides)
        yield "no global scale", replace(factors, global_scale=None)
    scales = {
        "a division by the scale; it is a factor, even under the name weight_scale_inv": 1 / scale,
        "the codes without their scales": np.ones_like(scale),
        "half the scale: an exponent bias of 128, or the fnuz form of E4M3": scale / 2,
        "twice the scale: an exponent bias of 126, or ggml's doubled table": scale * 2,
        "scales without their signs": np.abs(scale),
        "E8M0 bytes read as linear scales": np.log2(np.abs(scale)) + 127,
        "E8M0 shifted into a float32 exponent, where byte 0 is zero": np.where(scale == 2.0**-127, 0, scale),
        "scale byte 255 read as infinity": np.where(np.isnan(scale), np.inf, scale),
    }
    for name, variant in scales.items():
        yield name, replace(factors, scale=variant.astype(np.float32))
    if (is_nan := np.isnan(scale)).any():
        halved = replace(factors, scale=np.where(is_nan, np.float32(2.0**127), scale))
        yield "scale byte 255 read as 2**128", _doubled(halved, is_nan)


def _doubled(factors: Factors, where: Array) -> Factors:
    """float32 does not hold the doubled scale, so the codes take the 2."""
    return replace(factors, fields=factors.codes() * (1 + where), table=None)


def _grid_placings(layer: Layer, factors: Factors, expert: int, rows: range) -> Siblings:
    """The right scales, on the wrong weights."""
    assert isinstance(layer, GridLayer)
    scale, sides = layer.parts["scale"], layer.shape[-2:]
    grid, (height, width) = scale.grid.shape[-2:], scale.layout.block

    def with_scale(part: Part) -> Factors:
        return replace(layer, parts={**layer.parts, "scale": part}).factors(expert, rows)

    if expert:
        yield "the first expert's scales for every expert", with_scale(replace(scale, grid=scale.grid[:1]))
    if layer.shuffled:
        order = layer.parts["groups"]
        ordered = {**layer.parts, "groups": replace(order, grid=np.sort(order.grid))}
        yield "groups in input order: g_idx was ignored", replace(layer, parts=ordered).factors(expert, rows)
        return
    swapped = scale.grid.swapaxes(-1, -2)
    yield "a transposed grid of scales", with_scale(replace(scale, grid=swapped.reshape(scale.grid.shape)))
    inferred = (-(-sides[0] // grid[0]), -(-sides[1] // grid[1]))
    blocks = {inferred: "the weight's shape over the scales' shape"}
    blocks |= {
        it: "a fixed size" for it in ((128, 128), (height, 128), (height, 64), (height, 32)) if it != inferred
    }
    for block, origin in blocks.items():
        if (
            height
            and width
            and all(side * count >= whole for side, count, whole in zip(block, grid, sides, strict=True))
        ):
            parts = {
                role: replace(part, layout=replace(part.layout, block=block))
                if role in ("scale", "zero", "bias")
                else part
                for role, part in layer.parts.items()
            }
            name = f"blocks of {block[0]} x {block[1]} ({origin}), not the config's {height} x {width}"
            yield name, replace(layer, parts=parts).factors(expert, rows)


def _flat_placings(layer: Layer, factors: Factors, expert: int, rows: range) -> Siblings:
    assert isinstance(layer, FlatLayer)
    (outputs, inputs), size = layer.shape[-2:], layer.state["blocksize"]
    row, last = expert * outputs + np.array(rows)[:, None], len(layer.runs["weight.absmax"][0]) - 1
    for count in (inputs // size, -(-inputs // size)):
        scale = layer.block_scales(np.minimum(row * count + np.arange(inputs) // size, last))
        yield (
            "blocks that restart at each row; they run across the ends of rows",
            replace(factors, scale=scale),
        )
    if "nested_offset" in layer.state:
        state = {**layer.state, "nested_offset": 0}
        yield "nested scales without nested_offset", replace(layer, state=state).factors(expert, rows)
