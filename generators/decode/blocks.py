"""Raw blocks that reach every scale, bit and codebook row. No quantizer's output would."""

from collections.abc import Iterator

import numpy as np

from tensorproof.generators.contents import Bytes, ordinary_blocks, random_words, stream
from tensorproof.generators.decode.samples import Rows
from tensorproof.reference.dtypes.blocks.scales import agreed_blocks, is_agreed, scale_codes, set_bits
from tensorproof.reference.dtypes.blocks.terms import Array, terms_of
from tensorproof.reference.dtypes.records import DType

_ROW_BLOCKS = 16
_SAMPLE_ELEMENTS = 2**20
_ROW_REPEATS = 4


def _in_rows(label: str, blocks: Bytes) -> Rows:
    """The last row is filled up with the first blocks."""
    rows = -(-len(blocks) // _ROW_BLOCKS)
    return Rows(label, np.resize(blocks, (rows, _ROW_BLOCKS * blocks.shape[1])))


def _scale_choices(scale_dtype: str) -> Array:
    """Every code of a narrow scale; for float32, 32 fractions in every binade."""
    if scale_dtype != "F32":
        return np.arange(2**16 if scale_dtype == "F16" else 256)
    fractions = np.concatenate(
        [[0, 1, 2**23 - 1], random_words("fractions", 29).astype(np.int64) & 2**23 - 1]
    )
    return np.ravel(np.arange(512)[:, None] << 23 | fractions)


def _agreed_choices(scale_dtype: str) -> Array:
    choices = _scale_choices(scale_dtype)
    return np.asarray(choices[is_agreed(scale_dtype, choices)])


def _random_bytes(dtype: DType, label: str) -> Bytes:
    count = max(512, 2**16 // dtype.elements)
    return stream(f"{dtype.name} {label}", count * dtype.bits // 8).reshape(count, -1)


def random_blocks(dtype: DType) -> Iterator[Rows]:
    blocks = _random_bytes(dtype, "random")
    for scale in dtype.scales:
        codes, choices = scale_codes(blocks, scale), _agreed_choices(scale.dtype)
        others = choices[(codes % np.uint64(len(choices))).astype(np.int64)].astype(np.uint64)
        set_bits(blocks, scale.bits, np.where(is_agreed(scale.dtype, codes), codes, others))
    yield _in_rows("random bytes", blocks)


def every_scale(dtype: DType) -> Iterator[Rows]:
    """Each scale in turn takes every value while the others are 0, so that none can hide it."""
    step = _SAMPLE_ELEMENTS // dtype.elements
    scales = [scale for scale in dtype.scales if not scale.field.startswith("cached")]
    pool = ordinary_blocks(dtype, step, f"{dtype.name} scales")
    for scale in scales:
        for other in scales:
            set_bits(pool, other.bits, np.zeros(step))
        choices = _agreed_choices(scale.dtype)
        choices = np.repeat(choices, 4) if len(choices) < 256 else choices
        for start in range(0, len(choices), step):
            codes = choices[start : start + step]
            set_bits(pool[: len(codes)], scale.bits, codes)
            yield _in_rows(f"{scale.field} from {codes[0]:#x} to {codes[-1]:#x}", pool[: len(codes)])


def disputed_scales(dtype: DType) -> Iterator[Rows]:
    for scale in dtype.scales:
        choices = _scale_choices(scale.dtype)
        codes = choices[~is_agreed(scale.dtype, choices)]
        codes = np.repeat(codes[:: -(-len(codes) // 256)], 2)
        blocks = ordinary_blocks(dtype, len(codes), f"{dtype.name} disputed")
        set_bits(blocks, scale.bits, codes)
        yield _in_rows(f"{scale.field} outside the agreed domain", blocks)
    yield _in_rows("random bytes, scales included", _random_bytes(dtype, "any"))


def single_flips(block: Bytes) -> Bytes:
    """One copy of the block for each of its bits, with that bit flipped."""
    return block ^ np.packbits(np.eye(8 * len(block), dtype=np.uint8), axis=1, bitorder="little")


def every_bit(dtype: DType) -> Iterator[Rows]:
    """A factor of 0 would hide most flips, so the bases are the blocks with the fewest."""
    pool = ordinary_blocks(dtype, 1024, f"{dtype.name} bits")
    terms = terms_of(dtype, pool)
    factors = [it for it in (terms.group_scales, terms.offset) if it is not None]
    zeros = dtype.elements * sum((it == 0).sum(axis=1) for it in factors) + (terms.codes == 0).sum(axis=1)
    for index, base in enumerate(pool[np.argsort(zeros, kind="stable")[:2]]):
        blocks = np.vstack([single_flips(base), base])
        yield _in_rows(f"each bit flipped in base block {index}", blocks[agreed_blocks(dtype, blocks)])


def every_byte(dtype: DType) -> Iterator[Rows]:
    """This reaches the codes that no quantizer writes, in every position."""
    ordinary = ordinary_blocks(dtype, 256, f"{dtype.name} bytes")
    filled = np.repeat(np.arange(256, dtype=np.uint8)[:, None], ordinary.shape[1], axis=1)
    for scale in dtype.scales:
        set_bits(filled, scale.bits, scale_codes(ordinary, scale))
    yield _in_rows("all codes and group scales hold one byte value", filled)
    for field in dtype.layout:
        if field.word.scale is None and len(dtype.layout) > 2:
            blocks = ordinary.copy()
            blocks[:, field.offset : field.end] = filled[:, field.offset : field.end]
            yield _in_rows(f"{field.name} holds one byte value", blocks)
    if agreed_blocks(dtype, np.zeros_like(ordinary)).all():
        ordinary[::2] = 0
        yield _in_rows("blocks of zero bytes between ordinary ones", ordinary[:_ROW_BLOCKS])


def row_bits(dtype: DType) -> list[tuple[int, ...]]:
    """Where each codebook index lies, found by flipping each bit of a zeroed block."""
    rows = terms_of(dtype, single_flips(np.zeros(dtype.bits // 8, np.uint8))).rows
    if rows is None:
        return []
    return [tuple(sorted(np.flatnonzero(slot).tolist(), key=lambda bit: int(slot[bit]))) for slot in rows.T]


def every_row(dtype: DType) -> Iterator[Rows]:
    slots = row_bits(dtype)
    keys = random_words(f"{dtype.name} rows", _ROW_REPEATS * 2 ** len(slots[0])).reshape(_ROW_REPEATS, -1)
    rows = np.argsort(keys, axis=1, kind="stable").reshape(-1, len(slots))
    blocks = ordinary_blocks(dtype, len(rows), f"{dtype.name} codebook")
    for bits, column in zip(slots, rows.T, strict=True):
        set_bits(blocks, bits, column)
    yield _in_rows(f"every codebook row, {_ROW_REPEATS} times", blocks)
