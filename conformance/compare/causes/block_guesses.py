"""Faulty block decoders, each with the cause that it stands for."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields, replace
from functools import partial

import numpy as np

from tensorproof.conformance.compare.causes import shared_causes as shared
from tensorproof.conformance.compare.causes.shared_causes import worded
from tensorproof.conformance.core.results import Cause
from tensorproof.reference.dtypes.blocks.bits import unpack
from tensorproof.reference.dtypes.blocks.scales import scale_codes, set_bits
from tensorproof.reference.dtypes.blocks.terms import Array, Terms, terms_of
from tensorproof.reference.dtypes.byteorder import swap_bytes
from tensorproof.reference.dtypes.records import DType, Field, Scale

_EXPONENT_MASKS = {"F16": 0x7C00, "F32": 0x7F800000, "F8_E4M3": 0x78}


@dataclass(frozen=True)
class Guess:
    """`decode` gives the terms of some blocks. Of the blocks that `unknown` marks it predicts nothing."""

    cause: Cause
    decode: Callable[[slice], Terms]
    unknown: Array | None = None


def guesses(dtype: DType, blocks: Array, terms: Terms, row_blocks: int) -> Iterator[Guess]:
    for cause, misread in misreadings(dtype):
        yield misreading(cause, dtype, blocks, misread)
    yield from term_guesses(dtype, terms)
    yield from _neighbour_guesses(terms, row_blocks)


def term_guesses(dtype: DType, terms: Terms) -> Iterator[Guess]:
    for cause, change in (*_group_changes(terms), *_term_changes(dtype, terms)):
        yield _miscomputing(cause, terms, change)


def misreading(cause: Cause, dtype: DType, blocks: Array, misread: Callable[[Array], None]) -> Guess:
    """`misread` changes a copy of the stored blocks in place."""

    def decode(window: slice) -> Terms:
        changed = blocks[window].copy()
        misread(changed)
        return terms_of(dtype, changed)

    return Guess(cause, decode)


def _miscomputing(cause: Cause, terms: Terms, change: Callable[[Terms], Terms]) -> Guess:
    return Guess(cause, lambda window: change(part_of(terms, window)))


def part_of(terms: Terms, window: slice | Array) -> Terms:
    present = {field.name: getattr(terms, field.name) for field in fields(terms)}
    return replace(terms, **{name: term[window] for name, term in present.items() if term is not None})


def is_subnormal(scale: Scale, codes: Array) -> Array:
    """Zero counts as subnormal. E8M0 has neither."""
    if scale.dtype not in _EXPONENT_MASKS:
        return np.zeros(len(codes), bool)
    return np.asarray(codes & np.uint64(_EXPONENT_MASKS[scale.dtype]) == 0)


def misreadings(dtype: DType) -> Iterator[tuple[Cause, Callable[[Array], None]]]:
    yield shared.SUBNORMAL_SCALES_FLUSHED, partial(_flush, dtype.scales)
    for scale in dtype.scales if len(dtype.scales) > 1 else ():
        yield shared.SUBNORMAL_SCALES_FLUSHED, partial(_flush, (scale,))
    yield shared.BYTE_ORDER, partial(_swap, dtype)
    for field in (field for field in dtype.layout if field.name == "nibbles"):
        yield shared.NIBBLES_EXCHANGED, partial(_exchange_nibbles, field)
        ours = _nibble_distance(dtype, field.offset)
        for theirs in (run for run in (1, 8, 16, 32, 64, 128) if run != ours and field.count % run == 0):
            text = f"nibble order: a byte holds elements k and k + {ours}, not k and k + {theirs}"
            yield worded(shared.NIBBLE_DISTANCE, text), partial(_pair_nibbles, field, ours, theirs)


def _flush(scales: tuple[Scale, ...], blocks: Array) -> None:
    for scale in scales:
        codes = scale_codes(blocks, scale)
        set_bits(blocks, scale.bits, codes * ~is_subnormal(scale, codes))


def _swap(dtype: DType, blocks: Array) -> None:
    blocks[...] = np.frombuffer(swap_bytes(dtype, blocks.tobytes()), np.uint8).reshape(blocks.shape)


def _exchange_nibbles(field: Field, blocks: Array) -> None:
    packed = blocks[:, field.offset : field.end]
    packed[...] = packed >> 4 | packed << 4


def _pair_nibbles(field: Field, ours: int, theirs: int, blocks: Array) -> None:
    packed = blocks[:, field.offset : field.end]
    halves = unpack(packed.copy(), 4, theirs).view(np.uint8).reshape(len(blocks), -1, 2, ours)
    packed[...] = (halves[:, :, 0] | halves[:, :, 1] << 4).reshape(packed.shape)


def _nibble_distance(dtype: DType, byte: int) -> int:
    """How far apart the two elements of this byte lie."""
    blocks = np.zeros((3, dtype.bits // 8), np.uint8)
    blocks[1:, byte] = 0x01, 0x10
    codes = terms_of(dtype, blocks).codes
    return int((codes[2] != codes[0]).argmax() - (codes[1] != codes[0]).argmax())


def _group_changes(terms: Terms) -> Iterator[tuple[Cause, Callable[[Terms], Terms]]]:
    groups = np.arange((terms.scale if terms.group_scales is None else terms.group_scales).shape[1])
    if len(groups) == 1:
        return
    before, after = (f"each group matches the scale of the group {side} it" for side in ("before", "after"))
    for sources, slug, text in (
        (groups & ~1, "even-group-scale", "every odd group matches the scale of the group before it"),
        (groups | 1, "odd-group-scale", "every even group matches the scale of the group after it"),
        (groups ^ 1, "group-scales-exchanged", "the groups of each pair have exchanged their scales"),
        (np.maximum(groups - 1, 0), "previous-group-scale", before),
        (np.roll(groups, 1), "previous-group-scale", before),
        (np.minimum(groups + 1, groups[-1]), "next-group-scale", after),
        (np.roll(groups, -1), "next-group-scale", after),
        (groups * 0, "first-group-scale", "every group matches the scale of the first"),
    ):
        for names in (("scale", "group_scales", "offset"), ("group_scales",)):
            yield Cause(slug, f"a neighbour's scale: {text}"), partial(_borrow_columns, names, sources)


def _borrow_columns(names: tuple[str, ...], sources: Array, terms: Terms) -> Terms:
    present = {name: term for name in names if (term := getattr(terms, name)) is not None}
    return replace(
        terms, **{name: term[:, sources] for name, term in present.items() if term.shape[1] == len(sources)}
    )


def _neighbour_guesses(terms: Terms, row_blocks: int) -> Iterator[Guess]:
    blocks = np.arange(len(terms.scale))
    place = blocks % row_blocks
    before, after = (f"each block matches the scale of the block {side} it" for side in ("before", "after"))
    # A block at an edge has no neighbour on that side, and may read anything.
    for sources, unknown, slug, text in (
        (blocks - 1, blocks == 0, "previous-block-scale", before),
        (blocks - 1, place == 0, "previous-block-scale", before),
        (blocks + 1, blocks == blocks[-1], "next-block-scale", after),
        (blocks + 1, place == row_blocks - 1, "next-block-scale", after),
        (blocks & ~1, None, "even-block-scale", "every odd block matches the scale of the block before it"),
        (blocks - place, None, "first-block-scale", "every block matches the scale of the first in its row"),
        (blocks * 0, None, "first-block-scale", "every block matches the scale of the first"),
    ):
        cause = Cause(slug, f"a neighbour's scale: {text}")
        for names in [("scale",)] if terms.offset is None else [("scale",), ("scale", "offset")]:
            yield Guess(cause, partial(_borrow_rows, terms, names, sources % len(blocks)), unknown)


def _borrow_rows(terms: Terms, names: tuple[str, ...], sources: Array, window: slice) -> Terms:
    return replace(part_of(terms, window), **{name: getattr(terms, name)[sources[window]] for name in names})


def _term_changes(dtype: DType, terms: Terms) -> Iterator[tuple[Cause, Callable[[Terms], Terms]]]:
    named_steps = {
        dtype.zero_point: shared.ZERO_POINT_LEFT_OUT,
        1: shared.ZERO_POINT_ONE_LOW,
        -1: shared.ZERO_POINT_ONE_HIGH,
    }
    for step in (-1, 1, 8, 16, 32):
        text = f"every code is off by {step:+}: a wrong zero point"
        cause = worded(named_steps.get(step, Cause("wrong-zero-point", "")), text)
        yield cause, _changing("codes", partial(np.add, np.float32(step)))
    yield shared.READ_AS_UNSIGNED, _changing("codes", lambda codes: codes.astype(np.float32) % 256)
    yield shared.SCALE_SIGN_IGNORED, _changing("scale", np.abs)
    yield shared.SCALE_HALVED, _changing("scale", lambda scale: scale / 2)
    yield shared.SCALE_DOUBLED, _changing("scale", lambda scale: scale * 2)
    yield Cause("scale-negated", "the scale is -1 times the right one"), _changing("scale", np.negative)
    if terms.group_scales is not None and terms.group_scales.dtype.kind == "i":
        cause = Cause("group-scales-read-as-unsigned", "signed group scales were read as unsigned")
        yield cause, _changing("group_scales", lambda scales: scales.view(np.uint8))
    if terms.offset is not None:
        yield shared.OFFSET_NEGATED, _changing("offset", np.negative)
        yield shared.OFFSET_LEFT_OUT, _changing("offset", np.zeros_like)


def _changing(name: str, change: Callable[[Array], Array]) -> Callable[[Terms], Terms]:
    return lambda terms: replace(terms, **{name: change(getattr(terms, name))})
