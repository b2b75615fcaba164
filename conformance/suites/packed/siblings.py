"""The look-alike conventions: each is named, with the factors that a reader under it would use."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from tensorproof.conformance.compare.causes import shared_causes as shared
from tensorproof.generators.packed.recipes import BNB_TABLES
from tensorproof.reference.dtypes.blocks.terms import Array
from tensorproof.reference.dtypes.table import DTYPES
from tensorproof.reference.packed.arrays import table_of
from tensorproof.reference.packed.conventions.gguf import BlockLayer
from tensorproof.reference.packed.flat import FlatLayer
from tensorproof.reference.packed.grids import GridLayer
from tensorproof.reference.packed.layer import Factors, Layer
from tensorproof.reference.packed.parts import AWQ_NIBBLES, Runs

# The factors of some rows of one expert.
Reader = Callable[[int, range], Factors]
# A cause's id, the convention's name, and what it does to the right factors.
Changes = Iterator[tuple[str, str, Callable[[Factors], Factors]]]
# The same, for a convention that needs more than the right factors.
Readers = Iterator[tuple[str, str, Reader]]


@dataclass(frozen=True)
class Sibling:
    # That of its cause.
    id: str
    name: str
    read: Reader


def siblings(layer: Layer) -> Iterator[Sibling]:
    sample = layer.factors(0, range(1))
    changes = [*_global_scales(layer, sample)]
    # The blocks of a GGUF type are the business of the decoders' own cases.
    if not isinstance(layer, BlockLayer):
        codes = _zero_points(layer, sample) if sample.table is None else _tables(layer, sample.table)
        changes += [*_orders(layer), *codes, *_scales(layer, sample)]
    readers: list[tuple[str, str, Reader]] = [
        (slug, name, partial(_read_changed, layer, change)) for slug, name, change in changes
    ]
    if isinstance(layer, GridLayer):
        readers += _grid_placings(layer)
    elif isinstance(layer, FlatLayer):
        readers += _flat_placings(layer)
    return (Sibling(*reader) for reader in readers)


def _read_changed(layer: Layer, change: Callable[[Factors], Factors], expert: int, rows: range) -> Factors:
    return change(layer.factors(expert, rows))


def _changing(**changes: Callable[[Array], Array | int | None]) -> Callable[[Factors], Factors]:
    """Each keyword is a factor, with what becomes of it."""

    def change(factors: Factors) -> Factors:
        changed = {name: function(getattr(factors, name)) for name, function in changes.items()}
        return replace(factors, **changed)  # type: ignore[arg-type]

    return change


def _shuffled(order: list[int], axis: int, array: Array) -> Array:
    """Each whole run of `len(order)` along the axis, in that order."""
    index = np.arange(array.shape[axis])
    whole = len(index) // len(order) * len(order)
    index[:whole] = index[:whole].reshape(-1, len(order))[:, order].ravel()
    return array.take(index, axis)


def _orders(layer: Layer) -> Changes:
    if layer.base.startswith("awq"):
        plain = np.argsort(AWQ_NIBBLES)
        for slug, name, order in (
            ("awq-not-interleaved", "GPTQ's nibble order, not AWQ's interleaving", plain),
            ("awq-order-inverted", "AWQ's order inverted", plain[plain]),
        ):
            shuffle = partial(_shuffled, order.tolist(), 0)
            yield slug, name, _changing(fields=shuffle, zero=shuffle)
            yield f"{slug}-in-zeros", f"{name}, in qzeros", _changing(zero=shuffle)
            yield f"{slug}-in-codes", f"{name}, in qweight", _changing(fields=shuffle)
        return
    from_the_top = list(range(32 // layer.bits))[::-1]
    orders = [("fields-from-the-top", "fields taken from the top of each word", from_the_top)]
    if layer.bits == 4:
        is_bnb = layer.base.startswith("bnb")
        first = "the low nibble first" if is_bnb else "the high nibble first, as in bitsandbytes"
        orders.append((shared.NIBBLES_EXCHANGED.id, f"the other nibble order: {first}", [1, 0]))
        for dtype, run in (("MXFP4", 16), ("NVFP4", 8)):
            name = f"GGUF's {dtype} order, where byte j holds elements j and j + {run}"
            orders.append((shared.NIBBLE_DISTANCE.id, name, [*range(0, 2 * run, 2), *range(1, 2 * run, 2)]))
        orders.append(("interleaved-as-awq", "AWQ's interleaved nibble order", AWQ_NIBBLES))
    for slug, name, places in orders:
        yield slug, name, _changing(fields=partial(_shuffled, places, 1))


def _tables(layer: Layer, own: Array) -> Changes:
    if layer.bits == 4:
        tables = [
            ("nf4-table", "the NF4 table", BNB_TABLES["bnb-nf4"]),
            ("bnb-fp4-table", "bitsandbytes' FP4 table, which is not E2M1", BNB_TABLES["bnb-fp4"]),
            ("e2m1-table", "the E2M1 table", table_of("F4")),
            ("e2m1-table", "the E2M1 table scaled to 1, which is not bitsandbytes' FP4", table_of("F4") / 6),
        ]
    else:
        without_nan = np.where(np.isnan(own), np.copysign(480, own), own)
        flushed = np.where(np.abs(own) < 2**-6, 0, own)
        tables = [
            (shared.FN_AS_FNUZ.id, "F8_E4M3FNUZ codes", table_of("F8_E4M3FNUZ")),
            *((shared.read_as(name).id, f"{name} codes", table_of(name)) for name in ("F8_E5M2", "F8_E4M3")),
            (shared.NON_FINITE_CODES.id, "E4M3 without a NaN: 0x7F read as 480", without_nan),
            (shared.SUBNORMALS_FLUSHED.id, "E4M3 with its subnormals flushed to zero", flushed),
            (shared.read_as("U8").id, "the codes read as unsigned integers", np.arange(256)),
        ]
    if isinstance(layer, GridLayer) and "zero" in layer.parts:
        yield shared.ZERO_POINT_LEFT_OUT.id, "signed codes with no zero point", partial(replace, zero=0)
    for slug, name, table in tables:
        yield slug, name, partial(replace, table=table.astype(np.float32))


def _zero_points(layer: Layer, sample: Factors) -> Changes:
    half = 2 ** (layer.bits - 1)

    def signed(fields: Array) -> Array:
        return np.asarray(fields ^ half)

    yield (
        shared.READ_AS_SIGNED.id,
        "sign-extended fields",
        _changing(fields=signed, zero=partial(np.add, half)),
    )
    if sample.bias is not None:
        yield shared.OFFSET_LEFT_OUT.id, "no bias", _changing(bias=np.zeros_like)
        yield shared.OFFSET_NEGATED.id, "a bias that is subtracted", _changing(bias=np.negative)
        yield "bias-as-zero-point", "biases read as zero points", _bias_as_zero_point
        yield "codes-centred", f"signed codes, with an offset of {half}", partial(replace, zero=half)
        return
    low, high = shared.ZERO_POINT_ONE_LOW.id, shared.ZERO_POINT_ONE_HIGH.id
    plus_one = "GPTQ v1: 1 added to each stored zero point"
    yield low, "GPTQ v2: zero points without the + 1 of v1", _changing(zero=lambda zero: zero - 1)
    yield high, plus_one, _changing(zero=lambda zero: zero + 1)
    yield high, f"{plus_one}, wrapping", _changing(zero=lambda zero: (zero + 1) % (2 * half))
    wrapping = _changing(zero=lambda zero: zero % (2 * half))
    yield "zero-point-wraps", "a zero point of all ones that wraps to 0", wrapping
    yield "taken-as-symmetric", "a symmetric layer: the zero points were ignored", partial(replace, zero=half)
    yield shared.ZERO_POINT_LEFT_OUT.id, "unsigned codes with no zero point", partial(replace, zero=0)
    yield (
        "zero-point-keeps-offset",
        "an offset that only the codes lost",
        _changing(zero=partial(np.add, half)),
    )
    symmetric = _changing(fields=signed, zero=lambda _: half)
    yield shared.TWOS_COMPLEMENT.id, shared.TWOS_COMPLEMENT.text, symmetric
    yield (
        shared.TWOS_COMPLEMENT.id,
        "two's complement codes under unsigned zero points",
        _changing(fields=signed),
    )
    yield (
        shared.TWOS_COMPLEMENT.id,
        "two's complement codes and zero points",
        _changing(fields=signed, zero=signed),
    )


def _bias_as_zero_point(factors: Factors) -> Factors:
    assert factors.bias is not None
    return replace(factors, bias=-factors.bias * factors.scale)


def _global_scales(layer: Layer, sample: Factors) -> Changes:
    if (first := sample.global_scale) is None:
        return
    constant = layer.formula.global_over if isinstance(layer, GridLayer) else 1
    if constant != 1:
        undivided = _changing(global_scale=partial(np.multiply, np.float32(constant)))
        yield (
            "range-left-out",
            f"a largest magnitude taken for the scale, with no division by {constant}",
            undivided,
        )
    if isinstance(layer, GridLayer) and "global" not in layer.parts:
        widened = _changing(global_scale=partial(np.multiply, np.float32(constant / (constant + 1))))
        yield "range-one-high", f"a division by {constant + 1}, not {constant}", widened
        return
    other = (
        "ModelOpt's NVFP4, which multiplies" if sample.divides else "compressed-tensors' NVFP4, which divides"
    )
    yield (
        "global-scale-inverted",
        f"{other} by the global scale",
        partial(replace, divides=not sample.divides),
    )
    yield "global-scale-left-out", "no global scale", partial(replace, global_scale=None)
    if len(layer.shape) > 2:
        yield (
            "first-global-scale",
            "the first global scale for the whole stack",
            partial(replace, global_scale=first),
        )


def _scales(layer: Layer, sample: Factors) -> Changes:
    inverted = "a division by the scale; it is a factor, even under the name weight_scale_inv"
    if sample.scale_divides:
        inverted = "DeepSeek's FP8, which multiplies by the scale; in this convention it is an inverse"
    scales: list[tuple[str, str, Callable[[Array], Array]]] = [
        ("scale-inverted", inverted, np.reciprocal),
        ("scale-left-out", "the codes without their scales", np.ones_like),
        (
            shared.SCALE_HALVED.id,
            "half the scale: an exponent bias of 128, or the fnuz form of E4M3",
            lambda scale: scale / 2,
        ),
        (
            shared.SCALE_DOUBLED.id,
            "twice the scale: an exponent bias of 126, or ggml's doubled table",
            lambda scale: scale * 2,
        ),
        (shared.SCALE_SIGN_IGNORED.id, "scales without their signs", np.abs),
        (
            "e8m0-read-as-linear",
            "E8M0 bytes read as linear scales",
            lambda scale: np.log2(np.abs(scale)) + 127,
        ),
        (
            shared.E8M0_SHIFTED.id,
            shared.E8M0_SHIFTED.text,
            lambda scale: np.where(scale == 2.0**-127, 0, scale),
        ),
        (
            "scale-255-as-infinity",
            "scale byte 255 read as infinity",
            lambda scale: np.where(np.isnan(scale), np.inf, scale),
        ),
    ]
    if normal := _smallest_normal_scale(layer):
        name = "subnormal scales that are flushed to zero"
        scales.append(
            (shared.SUBNORMAL_SCALES_FLUSHED.id, name, lambda scale: scale * (np.abs(scale) >= normal))
        )
    for slug, name, change in scales:
        yield slug, name, _changing(scale=change)
    yield "scale-255-as-number", "scale byte 255 read as 2**128", _nan_scale_as_number


def _smallest_normal_scale(layer: Layer) -> float | None:
    """None if the scales' type has no subnormals."""
    if not isinstance(layer, GridLayer):
        return None
    floats = DTYPES[layer.parts["scale"].dtype].floats
    return 2.0 ** (1 - floats.bias) if floats and floats.fraction_bits else None


def _nan_scale_as_number(factors: Factors) -> Factors:
    """float32 does not hold 2**128, so the codes take a 2."""
    is_nan = np.isnan(factors.scale)
    scale = np.where(is_nan, np.float32(2.0**127), factors.scale)
    return replace(factors, scale=scale, fields=factors.codes() * (1 + is_nan), table=None, zero=0)


def _grid_placings(layer: GridLayer) -> Readers:
    """The right scales, on the wrong weights."""
    scale, sides = layer.parts["scale"], layer.shape[-2:]
    grid, (height, width) = scale.grid.shape[-2:], scale.layout.block

    def with_grid(role: str, values: Array) -> Reader:
        return replace(layer, parts={**layer.parts, role: replace(layer.parts[role], grid=values)}).factors

    if len(layer.shape) > 2:
        firsts = np.broadcast_to(scale.grid[:1], scale.grid.shape)
        yield "first-expert-scales", "the first expert's scales for every expert", with_grid("scale", firsts)
    if isinstance(wide := layer.parts.get("global"), Runs):
        name = "each expert's first global scale for both of the projections that it fuses"
        yield (
            "first-projection-scale",
            name,
            with_grid("global", np.broadcast_to(wide.grid[:, :1], wide.grid.shape)),
        )
    if layer.shuffled:
        in_order = with_grid("groups", np.sort(layer.parts["groups"].grid))
        yield "g-idx-ignored", "groups in input order: g_idx was ignored", in_order
        return
    transposed = scale.grid.swapaxes(-1, -2).reshape(scale.grid.shape)
    yield "scale-grid-transposed", "a transposed grid of scales", with_grid("scale", transposed)
    if not (height and width):
        return
    if height == 1 and scale.grid.itemsize == 1 and not (grid[0] % 128 or grid[1] % 4):
        # A tile of 128 rows and 4 scales is stored as 32 rows of 16.
        tiles = scale.grid.reshape(-1, grid[1] // 4, 32, 4, 4).transpose(0, 3, 2, 1, 4)
        name = "scales swizzled into tiles of 128 x 4, as for Blackwell's tensor cores"
        yield "scales-swizzled", name, with_grid("scale", tiles.reshape(scale.grid.shape))
    inferred = (-(-sides[0] // grid[0]), -(-sides[1] // grid[1]))
    blocks = [("block-size-from-shapes", "the weight's shape over the scales' shape", inferred)]
    fixed = [(128, 128), (height, 128), (height, 64), (height, 32)]
    blocks += [("block-size-fixed", "a fixed size", block) for block in fixed]
    for slug, origin, block in blocks:
        if all(side * count >= whole for side, count, whole in zip(block, grid, sides, strict=True)):
            name = f"blocks of {block[0]} x {block[1]} ({origin}), not the config's {height} x {width}"
            yield slug, name, _in_blocks_of(layer, block).factors


def _in_blocks_of(layer: GridLayer, block: tuple[int, int]) -> GridLayer:
    resized = {
        role: replace(part, layout=replace(part.layout, block=block))
        for role, part in layer.parts.items()
        if role in ("scale", "zero", "bias")
    }
    return replace(layer, parts={**layer.parts, **resized})


def _flat_placings(layer: FlatLayer) -> Readers:
    (outputs, inputs), size = layer.shape[-2:], layer.state["blocksize"]
    last = len(layer.runs["weight.absmax"][0]) - 1

    def restarting(row_blocks: int, expert: int, rows: range) -> Factors:
        row = expert * outputs + np.array(rows)[:, None]
        scale = layer.block_scales(np.minimum(row * row_blocks + np.arange(inputs) // size, last))
        return replace(layer.factors(expert, rows), scale=scale)

    name = "blocks that restart at each row; they run across the ends of rows"
    for row_blocks in (inputs // size, -(-inputs // size)):
        yield "blocks-restart-each-row", name, partial(restarting, row_blocks)
    if "nested_offset" in layer.state:
        forgetful = replace(layer, state={**layer.state, "nested_offset": 0})
        yield "nested-offset-left-out", "nested scales without nested_offset", forgetful.factors
