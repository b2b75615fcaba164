"""Sound decoders and encoders in several styles, and the means to plant one fault in them."""

from dataclasses import replace
from types import SimpleNamespace

import ml_dtypes
import numpy as np

from tensorproof import Declares, reference
from tensorproof.reference.dtypes.blocks.terms import terms_of
from tensorproof.reference.dtypes.table import DTYPES

HALVES = {"F16": np.float16, "BF16": ml_dtypes.bfloat16}
exact = reference.dequantize


def blocks_of(dtype, data):
    return np.array(data, order="C").reshape(-1, DTYPES[dtype].bits // 8)


def in_rows(dtype, data, values):
    return values.reshape(len(data), data.shape[1] * 8 // DTYPES[dtype].bits * DTYPES[dtype].elements)


def returning(function, **declared):
    return SimpleNamespace(dequantize=function, DECLARES=Declares(**declared))


def filling(function, **declared):
    return SimpleNamespace(dequantize_into=function, DECLARES=Declares(**declared))


def encoding(function, **declared):
    return SimpleNamespace(quantize=function, DECLARES=Declares(**declared))


def misreading(change):
    """`change(blocks)` edits the stored blocks in place before they are decoded."""

    def dequantize(dtype, data):
        change(blocks := blocks_of(dtype, data))
        return in_rows(dtype, data, exact(dtype, blocks))

    return returning(dequantize)


def miscomputing(change):
    """`change(terms)` gives the terms to replace."""

    def dequantize(dtype, data):
        terms = terms_of(DTYPES[dtype], blocks_of(dtype, data))
        replace(terms, **change(terms)).evaluate(values := np.empty(terms.codes.shape, "f4"))
        return in_rows(dtype, data, values)

    return returning(dequantize)


def altering(change):
    return returning(lambda dtype, data: change(exact(dtype, data)))


def in_half(compute, order="scales first", output=np.float32):
    """Every operation is rounded to a half type, as in most torch code."""
    half = HALVES[compute]

    def dequantize(dtype, data):
        record, blocks = DTYPES[dtype], blocks_of(dtype, data)
        if not len(blocks):
            raise ValueError("empty")
        terms = terms_of(record, blocks)
        scale, groups, codes, offset = (
            half(default) if it is None else np.repeat(it, record.elements // it.shape[1], 1).astype(half)
            for it, default in (
                (terms.scale, 1),
                (terms.group_scales, 1),
                (terms.codes, 0),
                (terms.offset, 0),
            )
        )
        if order == "zero point" and record.zero_point:
            unsigned = (terms.codes.astype("f4") + record.zero_point).astype(half)
            values = scale * groups * unsigned - scale * groups * half(record.zero_point)
        else:
            values = (scale * codes * groups if order == "codes first" else scale * groups * codes) + offset
        return in_rows(dtype, data, values.astype(output))

    return dequantize


def q8_0(values, guard=True):
    blocks = values.reshape(-1, 32)
    scale = np.abs(blocks).max(axis=1, keepdims=True) / 127
    inverse = np.where(scale == 0, 0, 1 / scale) if guard else 1 / scale
    stored = (scale if guard else 1 / inverse + 0 * inverse).astype("f2")
    codes = np.nan_to_num(np.rint(blocks * inverse), posinf=0, neginf=0).astype("i1")
    return np.hstack([stored.view("u1"), codes.view("u1")])


def _only_dense(dtype, data):
    if not data.flags.c_contiguous or data.ctypes.data % 4 or not data.size:
        raise ValueError("dense, aligned input only")
    return exact(dtype, data)


def _by_address(dtype, data, out):
    assert data.ctypes.data % 16 == out.ctypes.data % 16 == 0
    as_dense(out)[...] = exact(dtype, as_dense(data))


def as_dense(array):
    """What a kernel sees if it is given only the address."""
    strides = (array.shape[1] * array.itemsize, array.itemsize)
    return np.lib.stride_tricks.as_strided(array, strides=strides)


SOUND = SimpleNamespace(
    float64=altering(
        lambda values: (
            values.astype("c16" if values.dtype.kind == "c" else "f8")
            if values.dtype.kind in "fc"
            else values
        )
    ),
    rounded=returning(lambda dtype, data: exact(dtype, data).astype("f2"), outputs=["F16"]),
    better_than_declared=returning(exact, outputs=["F16"]),
    refuses_views=returning(_only_dense),
    raw_pointer=filling(_by_address, strided=False, alignment=16),
    f16=returning(in_half("F16"), compute="F16"),
    f16_codes_first=returning(in_half("F16", "codes first", np.float16), compute="F16"),
    bf16=returning(in_half("BF16", output=ml_dtypes.bfloat16), compute="BF16"),
    f16_zero_point=returning(in_half("F16", "zero point"), compute="F16", zero_point_form=True),
    two_half_types=filling(
        lambda dtype, data, out: np.copyto(out, exact(dtype, data).astype(ml_dtypes.bfloat16), "unsafe"),
        compute="BF16",
        outputs=["F16"],
    ),
    quantizer=encoding(lambda dtype, values: q8_0(values), dtypes=["Q8_0"]),
)
