"""Decoders and encoders with one fault each: the subject, a case that must catch it, and the diagnosis."""

import ctypes
from types import SimpleNamespace

import ml_dtypes
import numpy as np
from decoders import (
    altering,
    as_dense,
    blocks_of,
    encoding,
    exact,
    filling,
    in_half,
    in_rows,
    miscomputing,
    misreading,
    q8_0,
    returning,
)

from tensorproof import Checkpoint, reference
from tensorproof.reference.dtypes.table import DTYPES


def swap_nibbles(blocks):
    blocks[:, 2:] = blocks[:, 2:] >> 4 | blocks[:, 2:] << 4


def flush_scale(blocks, at=0):
    blocks[blocks[:, at + 1] & 0x7C == 0, at : at + 2] = 0


def clamp_minus_128(blocks):
    blocks[:, 2:][blocks[:, 2:] == 0x80] = 0x81


def lose_tail(dtype, data, out):
    whole = len(data) // 4 * 4
    out[:whole] = exact(dtype, data[:whole])


def lose_row_tail(dtype, data, out):
    out[:, : out.shape[1] // 128 * 128] = exact(dtype, data)[:, : out.shape[1] // 128 * 128]


def one_tile_only(dtype, data, out):
    out[...] = exact(dtype, data)
    out[32:, 32 * 32 :] = 0


def accumulate(dtype, data, out):
    out += exact(dtype, data)


def skip_zeros(dtype, data, out):
    np.copyto(out, values := exact(dtype, data), where=values != 0)


def stray(distance):
    def dequantize_into(dtype, data, out):
        out[...] = exact(dtype, data)
        ctypes.memset(out.ctypes.data + distance(out), 0, 4)

    return filling(dequantize_into, strided=False)


def round_up_to_tile(dtype, data, out):
    ctypes.memset(out.ctypes.data, 0, out.nbytes + -out.nbytes % 1024)
    out[...] = exact(dtype, data)


def scribble(dtype, data, out):
    out[...] = exact(dtype, data)
    data[0, 2] ^= 1


def align_down(dtype, data):
    dense = data if data.ctypes.data % 2 == 0 else np.roll(data, 1)
    return exact(dtype, dense)


def reusing(dtype, data, buffers={}):  # noqa: B006
    values = exact(dtype, data)
    buffers.setdefault(values.shape, values)[...] = values
    return buffers[values.shape]


def dense_out(dtype, data, out):
    as_dense(out)[...] = exact(dtype, data)


def truncate_to_bf16(dtype, data, out):
    out.view("u2")[...] = exact(dtype, data).view("u4") >> 16


def one_wrong_row(terms):
    codes = terms.codes.reshape(*terms.rows.shape, -1).copy()
    codes[terms.rows == 1999, 3] *= -1
    return {"codes": codes.reshape(terms.codes.shape)}


def decoding_loader(path):
    loaded = reference.load_gguf(path)
    tensors = dict(loaded.tensors)
    for name, it in tensors.items():
        if DTYPES[it.dtype].is_block:
            flush_scale(blocks := blocks_of(it.dtype, np.frombuffer(it.data, "u1")))
            tensors[name] = exact(it.dtype, blocks).reshape(it.shape)
    return Checkpoint(tensors, loaded.metadata)


def cut_to_bf16(values, add=0):
    return np.where(np.isnan(values), 0x7FC0, values.view("u4") + add >> 16).astype("u2")


def e4m3(values):
    return values.astype(ml_dtypes.float8_e4m3fn)


def constant_zero_block(dtype, values):
    blocks = q8_0(values)
    blocks[~blocks.any(axis=1)] = 1
    return blocks


UNSIGNED_GROUP_SCALES = miscomputing(lambda it: {"group_scales": it.group_scales.view("u1")})
FAULTS = {
    "nibbles_exchanged": (misreading(swap_nibbles), "decode.q4-0", "nibble order"),
    "nibbles_by_neighbours": (altering(lambda it: it.reshape(-1, 2, 16).transpose(0, 2, 1).reshape(it.shape)), "decode.q4-0", "k and k + 16, not k and k + 1"),
    "f4_high_nibble_first": (returning(lambda dtype, data: exact(dtype, data >> 4 | data << 4)), "decode.f4", "nibble order"),
    "subnormal_scales_flushed": (misreading(lambda it: flush_scale(it, 208)), "decode.q6-k/scales", "subnormal scales are flushed"),
    "subnormal_minimum_flushed": (misreading(lambda it: flush_scale(it, 2)), "decode.q4-1/scales", "subnormal"),
    "loader_flushes_scales": (SimpleNamespace(load_gguf=decoding_loader), "decode.q8-0/scales", "subnormal scales are flushed"),
    "f16_subnormals_flushed": (altering(lambda it: it * (np.abs(it) >= 2**-14)), "decode.f16/codes", "subnormals are flushed"),
    "fn_read_as_fnuz": (returning(lambda dtype, data: exact("F8_E4M3FNUZ", data)), "decode.f8-e4m3", "fn read as fnuz"),
    "e4m3_with_infinities": (returning(lambda dtype, data: data.view(ml_dtypes.float8_e4m3).astype("f4")), "decode.f8-e4m3/codes", "top binade"),
    "e8m0_by_shifting": (returning(lambda dtype, data: (data.astype("u4") << 23).view("f4")), "decode.f8-e8m0/codes", "want 5.877472e-39"),
    "negative_zero_lost": (altering(lambda it: it + 0), "decode.bf16/codes", "sign of zero"),
    "nan_becomes_infinity": (altering(lambda it: np.where(np.isnan(it), np.float32("inf"), it)), "decode.f8-e5m2/codes", "infinity and NaN"),
    "i64_through_float": (altering(lambda it: it.astype("f8")), "decode.i64/codes", "elements differ"),
    "group_takes_previous_scale": (miscomputing(lambda it: {"group_scales": it.group_scales[:, np.arange(16) & ~1]}), "decode.q6-k", "every odd group matches the scale of the group before it"),
    "block_takes_next_scale": (miscomputing(lambda it: {"scale": np.roll(it.scale, -1, 0)}), "decode.q8-0", "a neighbour's scale"),
    "scale_sign_ignored": (miscomputing(lambda it: {"scale": np.abs(it.scale)}), "decode.q5-0", "sign is ignored"),
    "group_scales_unsigned": (UNSIGNED_GROUP_SCALES, "decode.q6-k", "read as unsigned"),
    "wrong_zero_point": (miscomputing(lambda it: {"codes": it.codes + 1}), "decode.q4-0", "wrong zero point"),
    "minimum_added": (miscomputing(lambda it: {"offset": -it.offset}), "decode.q4-k", "minimum has the wrong sign"),
    "mxfp4_scale_doubled": (miscomputing(lambda it: {"scale": 2 * it.scale}), "decode.mxfp4", "2 times"),
    "one_codebook_row": (miscomputing(one_wrong_row), "decode.iq1-s/codebook", "codebook row 1999"),
    "unwritten_code_clamped": (misreading(clamp_minus_128), "decode.q8-0/codes", "codes (byte"),
    "undeclared_f16": (returning(in_half("F16")), "decode.q4-k", "half arithmetic that was not declared"),
    "undeclared_bf16": (returning(in_half("BF16")), "decode.q6-k", "compute='BF16'"),
    "bf16_declared_as_f16": (returning(in_half("BF16"), compute="F16"), "decode.q5-k", "compute='BF16'"),
    "undeclared_zero_point_form": (returning(in_half("F16", "zero point"), compute="F16"), "decode.q8-0", "zero_point_form=True"),
    "narrow_intermediate": (returning(lambda dtype, data: in_rows(dtype, data, np.clip(exact(dtype, data), -65504, 65504))), "decode.q8-0/scales", "got -65504"),
    "one_ulp_off": (altering(lambda it: np.nextafter(it, np.float32("inf"))), "decode.q2-k", "elements differ"),
    "half_output_truncated": (filling(truncate_to_bf16, outputs=["BF16"]), "decode.q8-0", "elements differ"),
    "last_rows_lost": (filling(lose_tail), "decode.q4-0/shapes", "a lost tail"),
    "row_tail_lost": (filling(lose_row_tail), "decode.q4-0/shapes", "a lost tail"),
    "second_tile_of_both_axes": (filling(one_tile_only), "decode.q4-0/shapes", "33 by 33 blocks"),
    "zeros_under_a_half_declaration": (returning(lambda dtype, data: 0 * exact(dtype, data), compute="F16"), "decode.q8-k", "elements differ"),
    "adds_to_out": (filling(accumulate), "decode.q8-0", "added to what out held"),
    "assumes_zeroed_out": (filling(skip_zeros), "decode.q4-0", "got nan"),
    "writes_past_the_end": (stray(lambda out: out.nbytes), "decode.q4-0", "from 0 past its end"),
    "writes_before_the_start": (stray(lambda out: -64), "decode.q4-0", "from 64 before its start"),
    "writes_a_whole_last_tile": (filling(round_up_to_tile, strided=False), "decode.q4-0/shapes", "past its end"),
    "changes_its_input": (filling(scribble), "decode.q4-0", "changed its input"),
    "ignores_input_strides": (returning(lambda dtype, data: exact(dtype, as_dense(data))), "decode.q8-0/strided", "input: padded rows"),
    "ignores_output_strides": (filling(dense_out), "decode.q8-0/strided", "out: padded rows"),
    "assumes_alignment": (returning(align_down), "decode.f16/unaligned", "past a boundary"),
    "reuses_its_result": (returning(reusing), "decode.q4-0/twice", "changed when the hook was called again"),
    "transposed_result": (altering(lambda it: it.T), "decode.q4-0", "has shape"),
    "encoder_truncates": (encoding(lambda dtype, it: cut_to_bf16(it)), "quantize.bf16/rounding", "cut toward zero"),
    "encoder_ties_away": (encoding(lambda dtype, it: cut_to_bf16(it, 0x8000)), "quantize.bf16/rounding", "ties go away from zero"),
    "encoder_loses_nan": (encoding(lambda dtype, it: (it.view("u4") >> 16).astype("u2")), "quantize.bf16/nan", "NaN does not stay NaN"),
    "encoder_rounds_twice": (encoding(lambda dtype, it: e4m3(it.astype("f2"))), "quantize.f8-e4m3/rounding", "rounding twice"),
    "encoder_flushes": (encoding(lambda dtype, it: e4m3(it * (np.abs(it) >= 2**-6))), "quantize.f8-e4m3/values", "flushed to zero"),
    "encoder_does_not_saturate": (encoding(lambda dtype, it: e4m3(it), overflow="saturate"), "quantize.f8-e4m3/overflow", "overflow='saturate'"),
    "zero_block_gets_nan_scale": (encoding(lambda dtype, it: q8_0(it, guard=False)), "quantize.q8-0/zeros", "scale that is not finite"),
    "zero_block_comes_back_non_zero": (encoding(constant_zero_block), "quantize.q8-0/zeros", "must stay zero"),
}  # fmt: skip
