"""Stored blocks as codes, levels and scales."""

from functools import cache

import numpy as np

from tensorproof.conformance.compare.quantized.stored import Stored
from tensorproof.conformance.compare.tolerances import choosing_error, ulp, values_of
from tensorproof.generators.contents import stream
from tensorproof.reference.dtypes.blocks.four_bit import DOUBLED_F4
from tensorproof.reference.dtypes.blocks.terms import Array, Terms, terms_of
from tensorproof.reference.dtypes.records import DType

# Random blocks in which each of 256 codes is sure to occur.
_SAMPLE_BLOCKS = 512
# Sound quantizers keep to -127, and to -1, 0 and +1 in the two-bit types.
_USUAL = {(-128, 127): (-127, 127), (-1, 2): (-1, 1)}


@cache
def levels_of(dtype: DType) -> Array | None:
    """None for a type with a codebook."""
    terms = terms_of(dtype, stream("levels", _SAMPLE_BLOCKS * dtype.bits // 8).reshape(_SAMPLE_BLOCKS, -1))
    return np.unique(terms.codes).astype(np.float64) if terms.rows is None else None


def stored_blocks(dtype: DType, terms: Terms, weights: Array, compute: str, levels: Array | None) -> Stored:
    """`weights` has a row for each block."""

    def spread(term: Array | None, default: float) -> Array:
        if term is None:
            return np.full(weights.shape, default, np.float64)
        return np.repeat(term.astype(np.float64), dtype.elements // term.shape[1], axis=1)

    outer, inner, offset = spread(terms.scale, 1), spread(terms.group_scales, 1), spread(terms.offset, 0)
    codes, scale_type = terms.codes.astype(np.float64), dtype.scales[0].dtype
    rounding = np.abs(inner) * ulp(outer, scale_type) / 2
    wobble = choosing_error(np.abs(weights) + np.abs(offset), compute)
    # ggml chooses the codes of its simple types before it rounds their scales. An 8-bit scale is too coarse.
    if scale_type == "F16":
        wobble += (np.abs(codes) + 1) * rounding + ulp(offset, scale_type) / 2 * (offset != 0)
    # The formulas of the 4-bit floats double the codes, and halve the scales.
    unit = 2 if levels is not None and set(levels) == set(DOUBLED_F4) else 1
    ends = (codes.min(), codes.max()) if levels is None else (levels[0] / unit, levels[-1] / unit)
    return Stored(
        weights=weights.astype(np.float64),
        values=values_of(terms, np.float64),
        codes=codes / unit,
        scale=outer * inner * unit,
        offset=offset,
        levels=None if levels is None else levels / unit,
        usual=_USUAL.get(ends, ends),
        groups=np.arange(weights.size).reshape(weights.shape) // group_size(dtype, terms),
        has_offsets=terms.offset is not None,
        may_be_refitted=not scale_type.startswith("F8"),
        scale_rounding=rounding * unit,
        wobble=wobble,
    )


def group_size(dtype: DType, terms: Terms) -> int:
    return dtype.elements // int((terms.scale if terms.group_scales is None else terms.group_scales).shape[1])
