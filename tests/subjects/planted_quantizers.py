"""Block quantizers with one fault each, and sound ones in other styles. Each is an edit of a sound one."""

from functools import partial

from switch import edited

changed = partial(edited, "sound_quantizers")

ROUNDING = "np.rint(ratios)"
DIVISION = "np.where(scales == 0, 0, values / np.where(scales == 0, 1, scales))"
BLOCKS = "blocks = values.reshape(-1, width)"
NIBBLES = "low | high << 4"
SYMMETRIC = "scales = peak(blocks) / top"
CENTRED = "scales = signed_peak(blocks) / -zero"
CENTRED_CODES = "codes = integers(over(blocks, scales), -zero, zero - 1)"
SHIFTED = "scales = (blocks.max(axis=1, keepdims=True) - least) / top"
EXPONENT = "np.floor(np.log2(peaks)) - 2"
STOCHASTIC = ROUNDING, "np.floor(ratios + np.random.default_rng(0).random(ratios.shape))"
DIFFUSION = (
    "return np.rint(ratios).clip(low, high).astype(int)",
    """codes, carry = np.empty(ratios.shape, int), 0
    for place in range(ratios.shape[-1]):
        codes[..., place] = np.rint(ratios[..., place] + carry).clip(low, high)
        carry = (ratios[..., place] + carry - codes[..., place]).clip(-0.5, 0.5)
    return codes""",
)
CLIP_SEARCH = (
    CENTRED,
    """tried = signed_peak(blocks) / -zero * np.linspace(0.7, 1.1, 9)[:, None, None]
    errors = np.square(integers(over(blocks, tried), -zero, zero - 1) * tried - blocks).sum(2, keepdims=True)
    scales = np.take_along_axis(tried, errors.argmin(axis=0)[None], 0)[0]""",
)


def declaring(keywords):
    return "dtypes=set(ENCODERS)", f"dtypes=set(ENCODERS), {keywords}"


def then(statement):
    return "return stored.reshape", f"{statement}\n    return stored.reshape"


COMPENSATING = declaring("compensates_error=True")

# The subject, a case that must catch it, and words of the message.
FAULTS = {
    "nibbles swapped": (changed(NIBBLES, "high | low << 4"), "q4-0", "nibbles are exchanged"),
    "neighbours paired": (changed("np.split(codes & 15, 2, axis=-1)", "codes[..., 0::2] & 15, codes[..., 1::2] & 15"), "mxfp4", "k and k + 16"),
    "scale negated": (changed("return scales, codes + zero", "return -scales, codes + zero"), "q4-0", "-1 times"),
    "all bytes zero": (changed(*then("stored[:] = 0")), "tq2-0", "every value is zero"),
    "code 16 wraps": (changed("-zero, zero - 1)", "-zero, zero)"), "q4-0", "wraps around"),
    "half the range": (changed(CENTRED, CENTRED + " * 2"), "q4-0", "fill 50%"),
    "truncation": (changed(ROUNDING, "np.trunc(ratios)"), "q4-0", "cut off"),
    "rounded up": (changed(ROUNDING, "np.ceil(ratios)"), "q5-1", "rounded up"),
    "rounded down": (changed(ROUNDING, "np.floor(ratios)"), "q8-0", "cut off"),
    "a half added, then cut off": (changed(ROUNDING, "np.trunc(ratios + 0.5)"), "q8-0", "cut off"),
    "one code in every 997th block": (changed(*then("stored[996::997, 5] ^= 1")), "q4-0/outliers", "block 996"),
    "two's complement": (changed("codes + zero", "codes"), "q4-0", "two's complement"),
    "an offset of 7": (changed("codes + zero", "(codes + zero - 1).clip(0)"), "q4-0", "wrong zero point"),
    "fifth bits reversed": (changed('bitorder="little"', 'bitorder="big"'), "q5-0", "not the nearest"),
    "big-endian scales": (changed('"<f2"', '">f2"'), "q8-0", "opposite order"),
    "reciprocal scales": (changed("return half(scales), codes", "return half(over(1, scales)), codes"), "q8-0", "not the nearest"),
    "minimum negated": (changed("half(least), nibbles", "half(-least), nibbles"), "q4-1", "wrong sign"),
    "maximum without magnitudes": (changed(SYMMETRIC, "scales = blocks.max(axis=1, keepdims=True) / top"), "q8-0", "too small"),
    "constant blocks lost": (changed("return scales, least,", "return scales, least * (scales > 0),"), "q4-1/signs", "a scale of 0"),
    "division by an empty range": (changed(DIVISION, "values / scales", "return scales, least,", "return scales + 0 / scales, least,"), "q4-1/zeros", "not finite"),
    "128 wraps": (changed(SYMMETRIC, "scales = peak(blocks) / 128", "-top, top)", "-128, 128)"), "q8-0", "by up to 255 steps"),
    "lowest code unused": (changed("-zero, zero - 1)", "1 - zero, zero - 1)"), "q4-0", "codes stop at -7 and 7"),
    "outliers clipped": (changed(SYMMETRIC, "scales = np.minimum(peak(blocks), 4 * blocks.std()) / top"), "q8-0/outliers", "too small"),
    "clipped to nothing when constant": (changed(BLOCKS, BLOCKS + ".clip(-6 * values.std(), 6 * values.std())"), "q4-0/zeros", "every value is zero"),
    "weights clipped at 1": (changed(BLOCKS, BLOCKS + ".clip(-1, 1)"), "q4-0/magnitudes", "too small"),
    "subnormal scales flushed": (changed('scales.astype("<f2")', '(scales * (np.abs(scales) >= 2**-14)).astype("<f2")'), "q8-0/magnitudes", "a scale of 0"),
    "scales of at least 1e-4": (changed(SYMMETRIC, "scales = np.maximum(peak(blocks) / top, 1e-4)"), "q8-0/magnitudes", "too large"),
    "last blocks lost": (changed(*then("stored[len(stored) // 4 * 4 :] = 0")), "q4-0/shapes", "are lost"),
    "last element not in the peak": (changed("np.abs(blocks).max(axis=-1", "np.abs(blocks[..., :-1]).max(axis=-1"), "q8-0", "too small"),
    "last element not in the exponent": (changed("np.abs(blocks).max(axis=-1", "np.abs(blocks[..., :-1]).max(axis=-1"), "mxfp4/outliers", "too small"),
    "a neighbour's scale": (changed("return scales, codes + zero", "return np.roll(scales, 1), codes + zero"), "q4-0", "a neighbour's scale"),
    "peak never reset": (changed(SYMMETRIC, "scales = np.maximum.accumulate(peak(blocks)) / top"), "tq2-0/zeros", "too large"),
    "a lone outlier lost under the mean magnitude": (changed(SYMMETRIC, "scales = np.abs(blocks).mean(axis=1, keepdims=True)"), "tq2-0/zeros", "too small"),
    "exponent byte wraps": (changed("2.0**-124", "1e-45", "return exponents + 127", "return (exponents + 127).astype(int) % 255"), "mxfp4/tiny", "must stay small"),
    "cached sum without its scale": (changed("half(scales * codes.sum", "half(codes.sum"), "q8-1", "cached sums"),
    "cached sums along the wrong axis": (changed("16, 16).sum(axis=2)", "16, 16).sum(axis=1)"), "q8-k", "cached sums"),
    "trits packed without rounding up": (changed("+ 242) // 243", ") // 243"), "tq1-0", "not the nearest"),
    "exponent bias of 128": (changed("exponents + 127", "exponents + 128"), "mxfp4", "0.5 times"),
    "exponent rounded down": (changed(EXPONENT, "np.floor(np.log2(peaks / 6))"), "mxfp4", "ratio rounded down"),
    "zero blocks under a NaN scale": (changed("return exponents + 127", "return np.where(peak(blocks) == 0, 255, exponents + 127)"), "mxfp4/zeros", "not finite"),
    "subnormal codes flushed": (changed("nearest(np.abs(ratios), E2M1)", "nearest(np.abs(ratios) * (np.abs(ratios) > 0.75), E2M1)"), "mxfp4", "subnormal codes are flushed"),
    "codes before the scale is rounded to 8 bits": (changed('over(groups, scales.astype("f4"))', "over(groups, peak(groups) / 6)"), "nvfp4", "under other scales"),
    "even levels for uneven ones": (changed("nearest(over(blocks, scales), NON_LINEAR)", "integers(over(blocks, scales) / 16 + 8, 0, 15)"), "iq4-nl", "not the nearest"),
    "codes before the group scales are rounded": (changed("return factor, counts, (factor * counts)[..., None]", "return factor, counts, scales"), "q2-k/outliers", "under other scales"),
    "top bits of group scales lost": (changed(" | six[:, 4:] >> 4 << 6", ""), "q4-k", "not the nearest"),
    "minimums above zero": (changed("-np.minimum(groups.min(axis=2, keepdims=True), 0)", "-groups.min(axis=2, keepdims=True)"), "q4-k/signs", ""),
    "input changed": (changed(*then("values /= 2")), "q4-0", "changed its input"),
    "result buffer reused": (changed("DECLARES =", "KEPT = {}\nDECLARES =", *then("KEPT.setdefault(stored.shape, stored)[:] = stored; stored = KEPT[stored.shape]")), "q4-0/twice", "called again"),
    "values returned as they came": (changed("stored.reshape(len(values), -1)", "values"), "q4-0", "32,768 bytes"),
    "zeros, declared as compensation": (changed(*then("stored[:] = 0"), *COMPENSATING), "tq2-0", "every value is zero"),
    "truncation, declared as compensation": (changed(ROUNDING, "np.trunc(ratios)", *COMPENSATING), "q4-0", "relative RMS error"),
    "rare wrong codes, declared as compensation": (changed(*then("stored[996::997, 5] ^= 8"), *COMPENSATING), "q4-0/outliers", "block 996"),
}  # fmt: skip

# The subject, a case that catches it, and a cause that is not true of it.
UNTRUE_CAUSES = {
    "rounded down": (changed(ROUNDING, "np.floor(ratios)"), "q8-0/shapes", "zero point"),
    "truncation": (changed(ROUNDING, "np.trunc(ratios)"), "tq2-0", "2 times"),
    "lowest code unused": (changed("-zero, zero - 1)", "1 - zero, zero - 1)"), "q4-0", "subnormal"),
}  # fmt: skip

# The subject, and the cases that it is most likely to trip.
SOUND = {
    "plain": (changed(), "q4-0 q4-1 q5-0 q5-1 q8-0 q8-1 q8-k q2-k q4-k q6-k iq4-nl mxfp4 nvfp4 tq1-0 tq2-0 q2-0 q1-0"),
    "float64": (changed(BLOCKS, BLOCKS + ".astype('f8')"), "q4-k q8-1 q8-k"),
    "reciprocal": (changed(DIVISION, "values * np.where(np.abs(scales) < 1e-30, 0, 1 / scales)"), "q8-0 q8-0/tiny nvfp4"),
    "ties away from zero": (changed(ROUNDING, "np.trunc(ratios + np.copysign(0.5, ratios))"), "q8-0 tq2-0"),
    "epsilon in the divisor": (changed(DIVISION, "values / (scales + 1e-8)"), "q8-0/magnitudes q6-k"),
    "scales of at least 1e-5": (changed(SYMMETRIC, "scales = np.maximum(peak(blocks) / top, 1e-5)"), "q8-0/magnitudes q8-0/tiny"),
    "zero blocks under a scale of 1": (changed(SYMMETRIC, "scales = np.where(peak(blocks) == 0, 1, peak(blocks) / top)", SHIFTED, SHIFTED + "\n    scales = np.where(scales == 0, 1, scales)"), "q8-0/zeros q4-1/zeros"),
    "peak over 7": (changed(CENTRED, "scales = peak(blocks) / (zero - 1)"), "q4-0 q4-0/outliers"),
    "peak over 7.5": (changed(CENTRED, "scales = peak(blocks) / (zero - 0.5)"), "q4-0 q4-0/signs"),
    "peak without its sign": (changed(CENTRED, "scales = peak(blocks) / -zero"), "q4-0 q4-0/signs"),
    "peak over 127.5": (changed(SYMMETRIC, "scales = peak(blocks) / (top + 0.5)", "-top, top)", "-top - 1, top)"), "q8-0 q8-0/signs"),
    "scales rounded first": (changed(SYMMETRIC, SYMMETRIC + "\n    scales = scales.astype('f2').astype('f4')", CENTRED, CENTRED + "\n    scales = scales.astype('f2').astype('f4')"), "q8-0 q8-0/magnitudes"),
    "clipping searched": (changed(*CLIP_SEARCH), "q4-0 q4-0/outliers"),
    "scales refitted": (changed(CENTRED_CODES, CENTRED_CODES + "\n    scales = over((codes * blocks).sum(1, keepdims=True), (codes * codes).sum(1, keepdims=True))"), "q4-0 q5-0"),
    "scales of bytes and trits refitted": (changed("return scales, integers(over(blocks, scales), -top, top)", "codes = integers(over(blocks, scales), -top, top)\n    return over((codes * blocks).sum(1, keepdims=True), (codes * codes).sum(1, keepdims=True)), codes"), "q8-0/shapes tq2-0"),
    "declared BF16 arithmetic": (changed(DIVISION, "np.where(scales == 0, 0, (values.astype(ml_dtypes.bfloat16) / scales.astype(ml_dtypes.bfloat16)).astype('f4'))", *declaring("compute='BF16'")), "q8-0 q5-1"),
    "error diffusion": (changed(*DIFFUSION, *COMPENSATING), "q4-0 q4-0/outliers"),
    "stochastic rounding": (changed(*STOCHASTIC, *COMPENSATING), "q8-0 q4-0/outliers q4-k"),
    "trits under the mean magnitude": (changed(SYMMETRIC, "scales = np.abs(blocks).mean(axis=1, keepdims=True)"), "tq2-0 tq2-0/signs"),
    "ceil": (changed(EXPONENT, "np.ceil(np.log2(peaks)) - 2"), "mxfp4 mxfp4/outliers"),
    "rceil": (changed(EXPONENT, "np.ceil(np.log2(peaks / 6))"), "mxfp4 mxfp4/outliers"),
    "even": (changed(EXPONENT, "np.floor(np.log2(peaks / 1.75)) - 1"), "mxfp4 mxfp4/signs"),
    "no subnormal E4M3 scales": (changed(".clip(0, 448)", ".clip(2**-6, 448)"), "nvfp4 nvfp4/tiny"),
    "cached sum of the weights": (changed("half(scales * codes.sum(axis=1, keepdims=True))", "half(blocks.sum(axis=1, keepdims=True))"), "q8-1"),
}  # fmt: skip
