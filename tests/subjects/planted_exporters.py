"""Exporters with one fault each, and sound ones in other styles. Each is an edit of a sound one."""

from functools import partial

from switch import edited

changed = partial(edited, "sound_exporters")

ROUNDING = "np.rint(ratios)"
DIVISION = "np.where(scales == 0, 0, values / np.where(scales == 0, 1, scales))"
WEIGHT = 'weight = weight.astype("f4", copy=False)'
FP8_SCALES = "scales = np.maximum(peaks(weight, tile), EPSILON) / 448"
STORED_SCALES = 'name: scales.astype("f4")'
INTEGER_SCALES = "scales = (spans / top).astype(scale_type)"
EXPONENT = "np.floor(np.log2(peak)) - np.floor(np.log2(top))"
LOW = "low = np.minimum(each_tile(np.minimum, weight, tile), 0)"
HIGH = "high = np.maximum(each_tile(np.maximum, weight, tile), 0)"
STOCHASTIC = ROUNDING, "np.floor(ratios + np.random.default_rng(0).random(ratios.shape))"
UNDECLARED = "schemes=SCHEMES.split()", ""
WITH_STATE = "DECLARES =", "KEPT = {}\nDECLARES ="


def declaring(keywords):
    return "schemes=SCHEMES.split()", f"schemes=SCHEMES.split(), {keywords}"


def then(statement):
    return (
        "return export(weight, config)",
        f"tensors = export(weight, config)\n    {statement}\n    return tensors",
    )


def feeding_errors_forward(correlation):
    """GPTQ, for activations in which each input has this correlation with the next."""
    return (
        "codes = integers(over(weight, spread(scales, weight, tile)), -offsets, top - offsets) + offsets",
        f"""inputs = np.arange(weight.shape[1])
    hessian = {correlation} ** np.abs(inputs[:, None] - inputs) + 0.01 * np.eye(len(inputs))
    upper = np.linalg.cholesky(np.linalg.inv(hessian)).T
    left, steps, codes = weight.astype("f8"), spread(scales, weight, tile).astype("f4"), offsets.copy()
    for at in inputs:
        code = integers(over(left[:, at], steps[:, at]), -offsets[:, at], top - offsets[:, at])
        codes[:, at] += code
        left[:, at:] -= np.outer((left[:, at] - code * steps[:, at]) / upper[at, at], upper[at, at:])""",
    )


COMPENSATING = declaring("compensates_error=True")

# The subject, a case that must catch it, and words of the message.
FAULTS = {
    "reciprocal scales": (changed(STORED_SCALES, "name: 1 / scales"), "fp8-tensor", "a division by the scale"),
    "reciprocal scale, undeclared": (changed(STORED_SCALES, "name: 1 / scales", *UNDECLARED), "fp8-tensor", "not the nearest"),
    "grid transposed": (changed(STORED_SCALES, "name: scales.T"), "fp8-block", "has shape [3, 2]"),
    "fnuz codes": (changed("ratios.clip(-448, 448).astype(E4M3)", "ratios.clip(-240, 240).astype(ml_dtypes.float8_e4m3fnuz).view(E4M3)", FP8_SCALES, FP8_SCALES.replace("448", "240")), "fp8-channel-ct", "F8_E4M3FNUZ"),
    "E5M2 codes": (changed("astype(E4M3)", "astype(ml_dtypes.float8_e5m2)"), "fp8-channel-ct", "E5M2"),
    "FP8 cut off": (changed("ratios.clip(-448, 448)", "(ratios.astype('f4').view('u4') >> 20 << 20).view('f4').clip(-448, 448)"), "fp8-channel-ct", "cut off"),
    "clamped at 240": (changed("clip(-448, 448)", "clip(-240, 240)"), "fp8-tensor", "stop at -240 and 240"),
    "a cast without a scale": (changed(FP8_SCALES, "scales = np.ones_like(peaks(weight, tile))"), "fp8-tensor/magnitudes", "too large"),
    "no saturation": (changed(".clip(-448, 448)", ""), "mxfp8-ct", "must be clamped"),
    "division by a peak of zero": (changed(FP8_SCALES, "scales = peaks(weight, tile) / 448", DIVISION, "values / scales"), "fp8-channel-ct/zeros", "its scale is 0"),
    "reciprocal overflows": (changed(FP8_SCALES, "scales = peaks(weight, tile) / 448", DIVISION, "values * np.where(scales == 0, 0, 1 / scales)"), "fp8-channel-ct/subnormal", "not finite"),
    "maximum without magnitudes": (changed("np.maximum, np.abs(weight), tile", "np.maximum, weight, tile"), "fp8-tensor/signs", "too small"),
    "one scale repeated for each block": (changed(FP8_SCALES, FP8_SCALES + "\n    scales[:] = scales.max()"), "fp8-block/outliers", "huge tiles"),
    "block size fixed": (changed('config["weight_block_size"], ', "(128, 128), "), "fp8-block/block-sizes", "blocks of 32 x 32"),
    "block size from the shape": (changed("    " + FP8_SCALES, "    tile = [-(-n // -(-n // t)) for n, t in zip(weight.shape, tile)]\n    " + FP8_SCALES), "fp8-block/ragged", "blocks of 96 x 128"),
    "partial block lost": (changed(*then("tensors['weight'][:, weight.shape[1] // 128 * 128 :] = 0")), "fp8-block/ragged", "not the nearest"),
    "padding kept": (changed(WEIGHT, WEIGHT + "\n    weight = np.pad(weight, [(0, -n % 128) for n in weight.shape])"), "fp8-block/ragged", "padding was kept"),
    "ue8m0 ignored": (changed("if is_ue8m0:", "if False:"), "fp8-block-ue8m0/ragged", "powers of two"),
    "ue8m0 rounded down": (changed("np.ceil(np.log2(scales))", "np.floor(np.log2(scales))"), "fp8-block-ue8m0/ragged", "too small"),
    "outliers clipped": (changed(WEIGHT, WEIGHT + "\n    weight = weight.clip(-6 * weight.std(), 6 * weight.std())"), "awq-int4/outliers", "clipped weights"),
    "high nibble first": (changed("codes[:, 0::2] | codes[:, 1::2] << 4", "codes[:, 1::2] | codes[:, 0::2] << 4"), "nvfp4-modelopt", "high nibble first"),
    "GGUF's nibble order": (changed("    return codes[:, 0::2]", "    codes = codes.reshape(-1, 2, 16).swapaxes(1, 2).reshape(codes.shape)\n    return codes[:, 0::2]"), "mxfp4-ct", "j and j + 16"),
    "global scale that divides": (changed('"weight_scale_2": overall', '"weight_scale_2": 1 / overall'), "nvfp4-modelopt", "compressed-tensors' NVFP4"),
    "global scale that multiplies": (changed("[1 / overall]", "[overall]"), "nvfp4-ct", "ModelOpt's NVFP4"),
    "scales swizzled": (changed("tile))), scales, overall", "tile))), scales.reshape(-1, 32, scales.shape[1] // 4, 4).transpose(2, 1, 0, 3).reshape(scales.shape), overall"), "nvfp4-modelopt", "not the nearest"),
    "global scale of 1": (changed("max(np.abs(weight).max(), EPSILON) / 2688", "1"), "nvfp4-modelopt/shapes", "a scale of 0"),
    "global scale of a zero layer": (changed("max(np.abs(weight).max(), EPSILON)", "np.abs(weight).max()"), "nvfp4-ct/all-zero", "not finite"),
    "exponent bias of 128": (changed("exponents + 127", "exponents + 128"), "mxfp4-ct", "bias of 128"),
    "exponent rounded down": (changed(EXPONENT, "np.floor(np.log2(peak / top))"), "mxfp4-ct", "ratio rounded down"),
    "exponent byte wraps": (changed("np.maximum(peaks(weight, tile), 2.0**-118)", "np.where(peaks(weight, tile) == 0, 1, peaks(weight, tile))", "(exponents + 127)", "(exponents + 127).astype(int)"), "mxfp8-ct/subnormal", "not finite"),
    "low nibble first": (changed("codes[0::2] << 4 | codes[1::2]", "codes[1::2] << 4 | codes[0::2]"), "bnb-nf4", "low nibble first"),
    "levels searched in place of midpoints": (changed("(NF4[1:] + NF4[:-1]) / 2", "NF4[:-1]"), "bnb-nf4", "rounded up"),
    "another table": (changed("SCHEMES = (", "NF4 = np.linspace(-1, 1, 16, dtype='f4')\nSCHEMES = ("), "bnb-nf4", "is not the table"),
    "double quantization ignored": (changed('if config["bnb_4bit_use_double_quant"]', "if False"), "bnb-nf4/double-quant", "double"),
    "v1 as v2": (changed("zeros.T - is_v1", "zeros.T"), "gptq-v1-int4", "GPTQ v2"),
    "sym ignored": (changed('config["sym"]', "False"), "gptq-v2-int4/symmetric", "says sym"),
    "AWQ not interleaved": (changed("[0, 2, 4, 6, 1, 3, 5, 7]", "np.arange(8)"), "awq-int4", "GPTQ's nibble order"),
    "AWQ's zeros not interleaved": (changed("zeros[order]", "zeros"), "awq-int4", "in qzeros"),
    "range without zero": (changed(LOW, "low = each_tile(np.minimum, weight, tile)", HIGH, "high = each_tile(np.maximum, weight, tile)"), "awq-int4/signs", "offsets misplaced"),
    "top code wraps": (changed("-offsets, top - offsets)", "-offsets, top + 1 - offsets)"), "ct-int4", "wraps around"),
    "two's complement": (changed('"weight_packed": words(codes, bits)', '"weight_packed": words(codes ^ 2 ** (bits - 1), bits)'), "ct-int4", "two's complement"),
    "half the range": (changed("spans / top", "2 * spans / top"), "gptq-v2-int2", "too large"),
    "one wrong code": (changed("    return codes, scales, zeros", "    codes.reshape(-1)[20011::20011] ^= 1\n    return codes, scales, zeros"), "gptq-v2-int4", "1 of 24,576 codes"),
    "bias negated": (changed('"biases": biases', '"biases": -biases'), "mlx-affine-int4", "subtracted"),
    "constant groups lost": (changed('"biases": biases', '"biases": (biases * (scales > 0))'), "mlx-affine-int4/signs", "a scale of 0"),
    "input changed": (changed(*then("weight /= 2")), "fp8-tensor", "changed its input"),
    "result buffer reused": (changed(*WITH_STATE, *then("KEPT.setdefault(weight.shape, tensors['weight'])[:] = tensors['weight']; tensors['weight'] = KEPT[weight.shape]")), "fp8-tensor", "called again"),
    "zeros, declared as compensation": (changed(WEIGHT, WEIGHT + " * 0", *COMPENSATING), "ct-int2", "every value is zero"),
    "v1 as v2, declared as compensation": (changed("zeros.T - is_v1", "zeros.T", *COMPENSATING), "gptq-v1-int8", "GPTQ v2"),
    "zeros, undeclared": (changed(WEIGHT, WEIGHT + " * 0", *UNDECLARED), "fp8-tensor", "every value is zero"),
    "no-op, undeclared": (changed(*then("tensors = {'weight': weight}"), *UNDECLARED), "fp8-block", "'weight' is F32"),
    "scale missing": (changed(*then("del tensors['weight_scale']")), "fp8-tensor", "'weight_scale' is missing"),
    "a tensor too many": (changed(*then("tensors['amax'] = np.ones(1, 'f4')")), "fp8-tensor", "no place for ['amax']"),
}  # fmt: skip

# The subject, a case that catches it, and a cause that is not true of it.
UNTRUE_CAUSES = {
    "one wrong code": (changed("    return codes, scales, zeros", "    codes.reshape(-1)[20011::20011] ^= 1\n    return codes, scales, zeros"), "gptq-v2-int4", "byte 255"),
    "a few wrong FP8 codes": (changed(*then("tensors['weight'].view('u1').reshape(-1)[20011::20011] ^= 1")), "fp8-block/zeros", "subnormals"),
    "levels searched in place of midpoints": (changed("(NF4[1:] + NF4[:-1]) / 2", "NF4[:-1]"), "bnb-nf4/signs", "byte 255"),
    "reciprocal overflows": (changed(FP8_SCALES, "scales = peaks(weight, tile) / 448", DIVISION, "values * np.where(scales == 0, 0, 1 / scales)"), "fp8-channel-ct/subnormal", "read as 480"),
}  # fmt: skip

# The subject, and the cases that it is most likely to trip.
SOUND = {
    "plain": (changed(), "fp8-block-ct/ragged nvfp4-ct mxfp8-ct bnb-nf4/ragged gptq-v1-int3 ct-int4/asymmetric"),
    "float64": (changed(WEIGHT, 'weight = weight.astype("f8")'), "fp8-tensor nvfp4-modelopt"),
    "reciprocal": (changed(DIVISION, "values * np.where(scales < 1e-30, 0, 1 / scales)"), "bnb-nf4 awq-int4"),
    "peaks of at least 1e-4": (changed("EPSILON = 1e-12", "EPSILON = 1e-4"), "fp8-channel-ct/tiny nvfp4-ct/all-zero"),
    "zero tiles under a scale of 1": (changed(FP8_SCALES, "scales = np.where(peaks(weight, tile) < 1e-30, 1, peaks(weight, tile) / 448)"), "fp8-channel-ct/zeros"),
    "scales rounded to BF16 last": (changed('name: scales.astype("f4")', "name: scales.astype(BF16)"), "fp8-channel-ct"),
    "a scalar as the scale": (changed('name: scales.astype("f4")', "name: scales[0, 0]"), "fp8-tensor"),
    "powers of two unasked": (changed("if is_ue8m0:", "if True:"), "fp8-channel-ct/outliers"),
    "E8M0 scales": (changed('name: scales.astype("f4")', "name: scales.astype(ml_dtypes.float8_e8m0fnu)"), "fp8-block-ue8m0/ragged"),
    "declared BF16 arithmetic": (changed(DIVISION, "np.where(scales == 0, 0, (values.astype(BF16) / scales.astype(BF16)).astype('f4'))", *declaring("compute='BF16', inputs=('BF16',)")), "ct-int8 mlx-affine-int8"),
    "ceil": (changed(EXPONENT, EXPONENT.replace("floor", "ceil", 1)), "mxfp4-ct mxfp8-ct"),
    "rceil": (changed(EXPONENT, "np.ceil(np.log2(peak / top))"), "mxfp4-ct/outliers"),
    "even": (changed(EXPONENT, "np.floor(np.log2(peak * (8 / 7 if top == 6 else 32 / 31))) - np.floor(np.log2(top))"), "mxfp4-ct/signs"),
    "no subnormal E4M3 scales": (changed("e4m3(peaks(weight, tile) / 6 / overall)", "e4m3(np.maximum(peaks(weight, tile) / 6 / overall, 2**-6))"), "nvfp4-modelopt/outliers"),
    "blocks of 128": (changed("size=64", "size=128"), "bnb-nf4"),
    "lowest code unused": (changed(INTEGER_SCALES, "scales = (spans / (top - is_symmetric)).astype(scale_type)"), "ct-int4 ct-int2/channels"),
    "signed scales": (changed(INTEGER_SCALES, "scales = (np.where(high > -low, -high, -low) / 2 ** (bits - 1) if is_symmetric else spans / top).astype(scale_type)"), "gptq-v2-int4/symmetric"),
    "scales rounded to F16 last": (changed(INTEGER_SCALES, "scales = spans / top", "return codes, scales, zeros", "return codes, scales.astype(scale_type), zeros"), "gptq-v2-int8"),
    "scales refitted": (changed("    return codes, scales, zeros", "    signed = codes - offsets\n    scales = over(each_tile(np.add, signed * weight, tile), each_tile(np.add, signed**2, tile)).astype(scale_type)\n    return codes, scales, zeros"), "awq-int4 ct-int2"),
    "stochastic rounding": (changed(*STOCHASTIC, *COMPENSATING), "mlx-affine-int4 ct-int4/outliers"),
    "GPTQ": (changed(*feeding_errors_forward(0.5), *COMPENSATING), "gptq-v1-int4 gptq-v1-int4/block-sizes"),
    "biases rounded to BF16 last": (changed('"scales": scales.astype("f4")', '"scales": scales.astype(BF16)', 'biases.astype("f4")', "biases.astype(BF16)"), "mlx-affine-int8"),
    "negative scales": (changed("biases = each_tile(np.minimum", "biases = each_tile(np.maximum", "(each_tile(np.maximum, weight, tile) - biases)", "(each_tile(np.minimum, weight, tile) - biases)"), "mlx-affine-int3"),
}  # fmt: skip
