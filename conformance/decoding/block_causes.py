"""Likely causes of wrong block values. Each guess is a faulty decoder, tried against what came back."""

from collections.abc import Iterator
from dataclasses import fields, replace
from itertools import chain

import numpy as np

from tensorproof.conformance.decoding.policy import Precision, equal, fits, values_of
from tensorproof.conformance.decoding.tails import lost_tail
from tensorproof.generators.decode.blocks import single_flips
from tensorproof.reference.blocks.bits import unpack
from tensorproof.reference.blocks.scales import scale_codes, set_bits
from tensorproof.reference.blocks.terms import Array, Terms, terms_of
from tensorproof.reference.records import DType

_WINDOW = 64
Guesses = Iterator[tuple[Terms, str]]


def field_of(dtype: DType, block: Array, wrong: Array, element: int) -> str:
    """The byte whose reach in this block is most like its wrong elements, and all that feeds the first."""
    values = values_of(terms_of(dtype, np.vstack([block, single_flips(block)])))
    reach = np.asarray((~equal(values[0], values[1:])).reshape(len(block), 8, -1).any(axis=1))
    feeding = np.flatnonzero(reach[:, element])
    if not len(feeding):
        return ""
    likeness = (reach[feeding] & wrong).sum(axis=1) / (reach[feeding] | wrong).sum(axis=1)
    names = {byte: _field_name(dtype, byte) for byte in feeding.tolist()}
    places = [
        f"{name} (byte {', '.join(str(it) for it in names if names[it] == name)})"
        for name in dict.fromkeys(names.values())
    ]
    best = int(feeding[likeness.argmax()])
    suspect = (
        f"; the wrong elements are those that byte {best} feeds"
        if likeness.max() == 1 and not wrong.all()
        else ""
    )
    return f"it comes from {', '.join(places)}{suspect}"


def _field_name(dtype: DType, byte: int) -> str:
    return next(field.name for field in dtype.layout if byte < field.end)


def block_cause(dtype: DType, blocks: Array, got: Array, wrong: Array, precision: Precision, row: int) -> str:
    """`got` and `wrong` have a row for each block; the subject's own rows had `row` elements."""
    first = int(wrong.any(axis=1).argmax())
    window = slice(max(0, first - _WINDOW // 2), first + _WINDOW // 2)
    terms = terms_of(dtype, blocks)
    near, near_terms = blocks[window], _part(terms, window)
    # One stray block must not sink a guess: the block before the first has no scale to borrow.
    allowed = 0.1 * wrong[window].sum()
    guesses = chain(
        _subnormal_guesses(dtype, near),
        _nibble_guesses(dtype, near),
        _group_guesses(near_terms),
        ((_part(guess, window), cause) for guess, cause in _block_guesses(terms, row // dtype.elements)),
        _code_guesses(near_terms),
        _bit_guesses(dtype, near, blocks[first], got[first], precision),
    )
    with np.errstate(all="ignore"):
        misses, cause = min(
            ((int((~fits(dtype, guess, got[window], precision)).sum()), cause) for guess, cause in guesses),
            key=lambda pair: pair[0],
        )
    in_rows = got.reshape(-1, row), wrong.reshape(-1, row)
    return (
        (cause if misses <= allowed else "")
        or lost_tail(*in_rows, blank_only=True)
        or _codebook_cause(terms, wrong)
        or _precision_cause(dtype, near_terms, got[window], precision)
        or _scale_class_cause(dtype, blocks, np.asarray(wrong.any(axis=1)))
        or lost_tail(*in_rows, blank_only=False)
    )


def _part(terms: Terms, window: slice) -> Terms:
    return replace(
        terms,
        **{it.name: term[window] for it in fields(terms) if (term := getattr(terms, it.name)) is not None},
    )


def _is_subnormal(dtype_name: str, codes: Array) -> Array:
    return np.asarray(
        codes & np.uint64({"F16": 0x7C00, "F32": 0x7F800000, "F8_E4M3": 0x78}.get(dtype_name, 0xFF)) == 0
    )


def _subnormal_guesses(dtype: DType, blocks: Array) -> Guesses:
    flushed = blocks.copy()
    for scale in dtype.scales:
        codes = scale_codes(blocks, scale)
        set_bits(flushed, scale.bits, codes * ~_is_subnormal(scale.dtype, codes))
    yield (
        terms_of(dtype, flushed),
        "subnormal scales are flushed to zero, although real models are full of them",
    )


def _nibble_guesses(dtype: DType, blocks: Array) -> Guesses:
    for field in (field for field in dtype.layout if field.name == "nibbles"):
        span = slice(field.offset, field.end)
        packed, changed = blocks[:, span].copy(), blocks.copy()
        changed[:, span] = packed >> 4 | packed << 4
        yield terms_of(dtype, changed), "nibble order: the low and high nibbles are exchanged"
        ours = _nibble_distance(dtype, field.offset)
        for theirs in (run for run in (1, 8, 16, 32, 64, 128) if run != ours and field.count % run == 0):
            halves = unpack(packed, 4, theirs).view(np.uint8).reshape(len(blocks), -1, 2, ours)
            changed[:, span] = (halves[:, :, 0] | halves[:, :, 1] << 4).reshape(packed.shape)
            yield (
                terms_of(dtype, changed),
                f"nibble order: a byte holds elements k and k + {ours}, not k and k + {theirs}",
            )


def _nibble_distance(dtype: DType, byte: int) -> int:
    """How far apart the two elements of this byte lie."""
    blocks = np.zeros((3, dtype.bits // 8), np.uint8)
    blocks[1:, byte] = 0x01, 0x10
    codes = terms_of(dtype, blocks).codes
    return int((codes[2] != codes[0]).argmax() - (codes[1] != codes[0]).argmax())


def _borrowing(terms: Terms, sources: Array, axis: int, groups_only: bool = False) -> Terms:
    """Each shared term that has several columns (or rows) takes them from `sources`."""
    names = ("group_scales",) if groups_only else ("scale", "group_scales", "offset")
    shared = {name: term for name in names if (term := getattr(terms, name)) is not None}
    return replace(
        terms,
        **{name: it.take(sources, axis) for name, it in shared.items() if it.shape[axis] == len(sources)},
    )


def _group_guesses(terms: Terms) -> Guesses:
    groups = np.arange((terms.scale if terms.group_scales is None else terms.group_scales).shape[1])
    for sources, cause in (
        (groups & ~1, "every odd group matches the scale of the group before it"),
        (groups | 1, "every even group matches the scale of the group after it"),
        (groups ^ 1, "the groups of each pair have exchanged their scales"),
        (np.maximum(groups - 1, 0), "each group matches the scale of the group before it"),
        (np.roll(groups, 1), "each group matches the scale of the group before it"),
        (np.minimum(groups + 1, groups[-1]), "each group matches the scale of the group after it"),
        (np.roll(groups, -1), "each group matches the scale of the group after it"),
        (groups * 0, "every group matches the scale of the first"),
    ):
        for groups_only in (False, True) if len(groups) > 1 else ():
            yield _borrowing(terms, sources, 1, groups_only), f"a neighbour's scale: {cause}"


def _block_guesses(terms: Terms, row_blocks: int) -> Guesses:
    blocks = np.arange(len(terms.scale))
    start, place = blocks - blocks % row_blocks, blocks % row_blocks
    for sources, cause in (
        (np.maximum(blocks - 1, 0), "each block matches the scale of the block before it"),
        (np.roll(blocks, 1), "each block matches the scale of the block before it"),
        (start + (place - 1) % row_blocks, "each block matches the scale of the block before it"),
        (np.roll(blocks, -1), "each block matches the scale of the block after it"),
        (start + (place + 1) % row_blocks, "each block matches the scale of the block after it"),
        (blocks & ~1, "every odd block matches the scale of the block before it"),
        (start, "every block matches the scale of the first in its row"),
        (blocks * 0, "every block matches the scale of the first"),
    ):
        yield replace(terms, scale=terms.scale[sources]), f"a neighbour's scale: {cause}"
        if terms.offset is not None:
            borrowed = replace(_borrowing(terms, sources, 0), group_scales=terms.group_scales)
            yield borrowed, f"a neighbour's scale: {cause}"


def _code_guesses(terms: Terms) -> Guesses:
    codes = terms.codes.astype(np.float32)
    for step in (-1, 1, 8, 16, 32):
        yield replace(terms, codes=codes + step), f"every code is off by {step:+}: a wrong zero point"
    yield replace(terms, codes=codes % 256), "signed codes were read as unsigned"
    yield (
        replace(terms, scale=np.abs(terms.scale)),
        "the scale's sign is ignored, although half of real scales are negative",
    )
    for factor in (0.5, 2, -1):
        yield (
            replace(terms, scale=terms.scale * np.float32(factor)),
            f"the scale is {factor:g} times the right one",
        )
    if terms.group_scales is not None and terms.group_scales.dtype.kind == "i":
        yield (
            replace(terms, group_scales=terms.group_scales.view(np.uint8)),
            "signed group scales were read as unsigned",
        )
    if terms.offset is not None:
        yield replace(terms, offset=-terms.offset), "the minimum has the wrong sign"
        yield replace(terms, offset=None), "the minimum is left out"


def _bit_guesses(
    dtype: DType, blocks: Array, wrong_block: Array, got: Array, precision: Precision
) -> Guesses:
    """Any bit whose flip alone explains the first wrong block may be stuck in all of them."""
    flips = single_flips(wrong_block)
    explains = fits(
        dtype, terms_of(dtype, flips), np.broadcast_to(got, (len(flips), len(got))), precision
    ).all(axis=1)
    for bit in np.flatnonzero(explains)[:8].tolist():
        stuck, value = blocks.copy(), int(flips[bit, bit // 8]) >> bit % 8 & 1
        set_bits(stuck, (bit,), np.array(value))
        place = f"bit {bit % 8} of byte {bit // 8} ({_field_name(dtype, bit // 8)})"
        yield terms_of(dtype, stuck), f"{place} is ignored, and always taken as {value}"


def _codebook_cause(terms: Terms, wrong: Array) -> str:
    if terms.rows is None:
        return ""
    rows = np.unique(terms.rows[wrong.reshape(*terms.rows.shape, -1).any(axis=2)])
    return f"every wrong element comes from codebook row {rows[0]}" if len(rows) == 1 else ""


def _precision_cause(dtype: DType, terms: Terms, got: Array, precision: Precision) -> str:
    guesses = [
        (replace(precision, output=it), f"the values were rounded to {it}; declare outputs=[{it!r}]")
        for it in ("F16", "BF16")
    ]
    for compute in ("F32", "F16", "BF16"):
        kind = "rewritten arithmetic" if compute == "F32" else "half arithmetic"
        for form in (False, True):
            declaration = f"compute={compute!r}" + ", zero_point_form=True" * form
            cause = f"{kind} that was not declared: the errors fit the bound for {declaration}"
            guesses.append((Precision(precision.output, compute, form), cause))
    return next((cause for guess, cause in guesses if fits(dtype, terms, got, guess).all()), "")


def _scale_class_cause(dtype: DType, blocks: Array, wrong: Array) -> str:
    for scale in dtype.scales:
        codes = scale_codes(blocks, scale)
        negative = codes >> np.uint64(len(scale.bits) - 1) == 1
        for name, members in (
            ("subnormal or zero", _is_subnormal(scale.dtype, codes)),
            ("negative", negative),
        ):
            if members[wrong].all() and not members.all() and wrong.sum() >= 8 and scale.dtype != "F8_E8M0":
                return f"only blocks whose {scale.field} is {name} are wrong"
    return ""
