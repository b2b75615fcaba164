"""Plain quantizers for the block types, written from their layouts. They share no code with the reference."""

import ml_dtypes
import numpy as np

from tensorproof import Declares

E2M1 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6])
NON_LINEAR = np.array([-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113])


def over(values, scales):
    return np.where(scales == 0, 0, values / np.where(scales == 0, 1, scales))


def integers(ratios, low, high):
    return np.rint(ratios).clip(low, high).astype(int)


def nearest(ratios, levels):
    return np.searchsorted((levels[1:] + levels[:-1]) / 2, ratios)


def peak(blocks):
    return np.abs(blocks).max(axis=-1, keepdims=True)


def signed_peak(blocks):
    return np.take_along_axis(blocks, np.abs(blocks).argmax(axis=-1, keepdims=True), -1)


def half(scales):
    return scales.astype("<f2").view("u1")


def nibbles(codes):
    low, high = np.split(codes & 15, 2, axis=-1)
    return low | high << 4


def bits(flags):
    return np.packbits(flags.astype(bool), axis=-1, bitorder="little")


def pairs_of_bits(codes):
    """Four runs of 32 codes share 32 bytes."""
    runs = codes.reshape(len(codes), 2, 4, 32) & 3
    return (runs << np.array([0, 2, 4, 6])[:, None]).sum(axis=2).reshape(-1, 64)


def centred(blocks, zero):
    scales = signed_peak(blocks) / -zero
    codes = integers(over(blocks, scales), -zero, zero - 1)
    return scales, codes + zero


def shifted(blocks, top):
    least = blocks.min(axis=1, keepdims=True)
    scales = (blocks.max(axis=1, keepdims=True) - least) / top
    return scales, least, integers(over(blocks - least, scales), 0, top)


def symmetric(blocks, top):
    scales = peak(blocks) / top
    return scales, integers(over(blocks, scales), -top, top)


def q4_0(blocks):
    scales, codes = centred(blocks, 8)
    return half(scales), nibbles(codes)


def q5_0(blocks):
    scales, codes = centred(blocks, 16)
    return half(scales), bits(codes >> 4), nibbles(codes)


def q4_1(blocks):
    scales, least, codes = shifted(blocks, 15)
    return half(scales), half(least), nibbles(codes)


def q5_1(blocks):
    scales, least, codes = shifted(blocks, 31)
    return half(scales), half(least), bits(codes >> 4), nibbles(codes)


def q8_0(blocks):
    scales, codes = symmetric(blocks, 127)
    return half(scales), codes


def q8_1(blocks):
    scales, codes = symmetric(blocks, 127)
    return half(scales), half(scales * codes.sum(axis=1, keepdims=True)), codes


def q8_k(blocks):
    scales, codes = symmetric(blocks, 127)
    sums = codes.reshape(-1, 16, 16).sum(axis=2)
    return scales.astype("<f4").view("u1"), codes, sums.astype("<i2").view("u1")


def tq1_0(blocks):
    scales, codes = symmetric(blocks, 1)
    fields = []
    for run, width in zip(np.split(codes + 1, [160, 240], axis=1), (32, 16, 4), strict=True):
        trits = run.reshape(len(run), -1, width)
        number = (trits * np.array([81, 27, 9, 3, 1])[: trits.shape[1], None]).sum(axis=1)
        fields.append((number * 256 + 242) // 243)
    return *fields, half(scales)


def tq2_0(blocks):
    scales, codes = symmetric(blocks, 1)
    return pairs_of_bits(codes + 1), half(scales)


def q2_0(blocks):
    scales, codes = symmetric(blocks, 1)
    return half(scales), ((codes + 1).reshape(-1, 16, 4) << np.array([0, 2, 4, 6])).sum(axis=2)


def q1_0(blocks):
    return half(np.abs(blocks).mean(axis=1, keepdims=True)), bits(blocks >= 0)


def iq4_nl(blocks):
    scales = signed_peak(blocks) / -127
    return half(scales), nibbles(nearest(over(blocks, scales), NON_LINEAR))


def e2m1(ratios):
    return nearest(np.abs(ratios), E2M1) | (ratios < 0) << 3


def mxfp4(blocks):
    peaks = np.maximum(peak(blocks), 2.0**-124)
    exponents = np.floor(np.log2(peaks)) - 2
    return exponents + 127, nibbles(e2m1(blocks / np.exp2(exponents)))


def nvfp4(blocks):
    groups = blocks.reshape(-1, 4, 16)
    scales = (peak(groups) / 6).clip(0, 448).astype(ml_dtypes.float8_e4m3fn)
    codes = e2m1(over(groups, scales.astype("f4")))
    return scales.view("u1").reshape(-1, 4), nibbles(codes).reshape(-1, 32)


def quantized_scales(scales, top):
    """The block's F16 factor, each group's integer, and their product."""
    factor = (peak(scales[..., 0]) / top).astype("f2").astype("f4")
    counts = integers(over(scales[..., 0], factor), -top, top)
    return factor, counts, (factor * counts)[..., None]


def with_minimums(blocks, width, top, largest_count):
    groups = blocks.reshape(len(blocks), -1, width)
    depth = -np.minimum(groups.min(axis=2, keepdims=True), 0)
    spans = groups.max(axis=2, keepdims=True) + depth
    factor, counts, scales = quantized_scales(spans / top, largest_count)
    depth_factor, depth_counts, depths = quantized_scales(depth, largest_count)
    codes = integers(over(groups + depths, scales), 0, top)
    return np.hstack([half(factor), half(depth_factor)]), counts, depth_counts, codes.reshape(-1, 256)


def q2_k(blocks):
    factors, counts, depths, codes = with_minimums(blocks, 16, 3, 15)
    return counts | depths << 4, pairs_of_bits(codes), factors


def q4_k(blocks):
    factors, counts, depths, codes = with_minimums(blocks, 32, 15, 63)
    first = [six[:, :4] | six[:, 4:] >> 4 << 6 for six in (counts, depths)]
    last = counts[:, 4:] & 15 | (depths[:, 4:] & 15) << 4
    return factors, *first, last, nibbles(codes.reshape(-1, 4, 64)).reshape(-1, 128)


def q6_k(blocks):
    groups = blocks.reshape(-1, 16, 16)
    factor, counts, scales = quantized_scales(signed_peak(groups) / -32, 127)
    codes = integers(over(groups, scales), -32, 31).reshape(-1, 256) + 32
    return (
        nibbles(codes.reshape(-1, 2, 128)).reshape(-1, 128),
        pairs_of_bits(codes >> 4),
        counts,
        half(factor),
    )


ENCODERS = {
    encoder.__name__.upper(): (width, encoder)
    for width, encoders in {
        32: (q4_0, q4_1, q5_0, q5_1, q8_0, q8_1, iq4_nl, mxfp4),
        64: (q2_0, nvfp4),
        128: (q1_0,),
        256: (q2_k, q4_k, q6_k, q8_k, tq1_0, tq2_0),
    }.items()
    for encoder in encoders
}
DECLARES = Declares(dtypes=set(ENCODERS))


def quantize(dtype, values):
    width, encoder = ENCODERS[dtype]
    blocks = values.reshape(-1, width)
    stored = np.hstack([field.astype("u1") for field in encoder(blocks)])
    return stored.reshape(len(values), -1)
