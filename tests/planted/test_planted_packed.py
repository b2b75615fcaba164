"""Each fault is one change to the text of a sound decoder, and each sound way of working is another."""

import json

import numpy as np
import pytest
from support.helpers import failures, findings
from support.packed_tools import PACKED, SOUND, altered, judged, outcomes, then
from support.paths import STAND_IN

from tensorproof import Declares, reference
from tensorproof.conformance.core.replies import SetupError
from tensorproof.conformance.session.message import detail_of
from tensorproof.reference.packed.arrays import as_array
from tensorproof.reference.packed.schemes import EDITIONS
from tensorproof.reference.safetensors.reader import read_safetensors

BLOCKS = "codes * spread(scale, codes.shape, *block)"
NIBBLES = "E2M1[stream(data, 4)]"
E4M3 = "data.view(ml_dtypes.float8_e4m3fn).astype(F32)"
E8M0 = "np.where(byte == 255, np.nan, np.ldexp(1.0, byte - 127)).astype(F32)"
MODELOPT = 'nvfp4(t["weight"], e4m3(t["weight_scale"]) * t["weight_scale_2"])'
FLAT = 'absmax[flat // state["blocksize"]]'
AFFINE = 'product + spread(factor(t["biases"]), product.shape, 1, width)'
GPTQ = '(stream(t["qweight"].T, bits) - zeros[group].T).astype(F32) * factor(t["scales"])[group].T'


# fmt: off
# The old text, the new, the case that must fail, and words of its message.
FAULTS = {
    "block size from the shapes": (BLOCKS, "codes * spread(scale, codes.shape, *(-(-n // m) for n, m in zip(codes.shape, scale.shape)))", "fp8-block/ragged", "blocks of 96 x 128 (the weight's shape over"),
    "block size fixed": (BLOCKS, "codes * spread(scale, codes.shape, 128, 128)", "fp8-block/block-sizes", "blocks of 128 x 128 (a fixed size)"),
    "block sides swapped": (BLOCKS, "codes * spread(np.pad(scale, (0, 400)), codes.shape, *block[::-1])", "fp8-block/block-sizes", "elements differ"),
    "division by weight_scale_inv": (BLOCKS, BLOCKS.replace("*", "/", 1), "fp8-block", "a division by the scale"),
    "scale grid transposed": (BLOCKS, "codes * spread(scale.T.reshape(scale.shape), codes.shape, *block)", "fp8-block-ct", "a transposed grid"),
    "scale ignored": ("codes * scale.reshape(-1, 1)", "codes", "fp8-tensor-ct", "without their scales"),
    "channel scales along inputs when square": ("codes * scale.reshape(-1, 1)", "codes * (scale.ravel() if scale.size == codes.shape[1] else scale.reshape(-1, 1))", "fp8-channel-ct/shapes", "elements differ"),
    "scales through BF16": ("codes, scale = e4m3(weight), factor(scale)", "codes, scale = e4m3(weight), factor(scale.astype(ml_dtypes.bfloat16))", "fp8-block", "scales were rounded to BF16"),
    "fnuz": (E4M3, E4M3.replace("fn)", "fnuz)"), "fp8-channel-modelopt", "F8_E4M3FNUZ"),
    "e5m2": (E4M3, E4M3.replace("e4m3fn", "e5m2"), "mxfp8-ct", "F8_E5M2 codes"),
    "no NaN": (E4M3, f"np.where(data.view('u1') & 127 == 127, np.copysign(F32(480), {E4M3}), {E4M3})", "fp8-block/nan-codes", "read as 480"),
    "subnormal codes flushed": (E4M3, f"np.where(abs({E4M3}) < 2**-6, 0, {E4M3})", "fp8-tensor-ct/codes", "subnormals flushed"),
    "subnormal block scales flushed": (E4M3, f"np.where(abs({E4M3}) < 2**-6, 0, {E4M3})", "nvfp4-ct/scales", "elements differ"),
    "exponent bytes as linear scales": (E8M0, "byte.astype(F32)", "fp8-block-ue8m0/scale-types", "read as linear"),
    "exponent shifted into a float": (E8M0, "(byte << 23).view(F32)", "mxfp4-ct/scales", "byte 0 is zero"),
    "exponent bias 128": ("byte - 127", "byte - 128", "mxfp4-gptoss", "bias of 128"),
    "exponent sign-extended": ("scale.view(np.uint8).astype(np.int32)", "scale.view(np.int8).astype(np.int32)", "mxfp8-modelopt/scales", "elements differ"),
    "high nibble first": (NIBBLES, "E2M1[stream(data << 4 | data >> 4, 4)]", "nvfp4-modelopt", "the high nibble first"),
    "GGUF's nibble order": (NIBBLES, "E2M1[np.concatenate([data & 15, data >> 4], -1)]", "mxfp4-gptoss", "j and j + 16"),
    "one table entry": ("-3, -4, -6]", "-3, -5, -6]", "mlx-mxfp4", "elements differ"),
    "global scale divides": ('* t["weight_scale_2"]', '/ t["weight_scale_2"]', "nvfp4-modelopt", "compressed-tensors' NVFP4"),
    "global scale multiplies": ('/ t["weight_global_scale"]', '* t["weight_global_scale"]', "nvfp4-ct", "ModelOpt's NVFP4"),
    "global scale ignored": (' * t["weight_scale_2"]', "", "nvfp4-modelopt", "no global scale"),
    "global scale through F16": ('t["weight_scale_2"]', 't["weight_scale_2"].astype("f2")', "nvfp4-modelopt", "scales were rounded to F16"),
    "activation scale applied": ('t["weight_scale_2"]', 't["weight_scale_2"] * t.get("input_scale", 1)', "nvfp4-modelopt/input-scale", "elements differ"),
    "first expert's scales": ("factor(scales)[..., None]", "factor(scales)[:1, ..., None]", "mxfp4-gptoss", "first expert's scales"),
    "experts transposed": (*then("out = out.swapaxes(-1, -2)"), "mxfp4-gptoss", "it is transposed"),
    "transposed when square": (*then("out = out.T if out.shape[0] == out.shape[1] else out"), "awq-int4/shapes", "the transpose"),
    "low nibble first": ("np.where(flat % 2, 0, 4)", "np.where(flat % 2, 4, 0)", "bnb-nf4", "the low nibble first"),
    "E2M1 for FP4": ('t["weight.quant_map"][codes]', "(E2M1 / 6)[codes]", "bnb-fp4", "E2M1 table scaled to 1"),
    "blocks restart at each row": (FLAT, 'absmax[flat // state["shape"][1] * (state["shape"][1] // 64) + flat % state["shape"][1] // 64]', "bnb-nf4/ragged", "restart at each row"),
    "block size always 64": (FLAT, "absmax[flat // 64 % len(absmax)]", "bnb-fp4/block-sizes", "elements differ"),
    "nested offset forgotten": (' + F32(state["nested_offset"])', "", "bnb-nf4/double-quant", "without nested_offset"),
    "one nested scale": ("np.arange(len(absmax)) // 256", "0", "bnb-nf4/double-quant", "elements differ"),
    "storage converted": ('t["weight"].view(np.uint8).ravel()', 'np.resize(t["weight"].astype(np.uint8), t["weight"].nbytes)', "bnb-nf4/storage", "elements differ"),
    "v1 as v2": (" + is_v1", "", "gptq-v1-int4", "GPTQ v2"),
    "v2 as v1": (" + is_v1", " + 1", "gptq-v2-int3", "GPTQ v1"),
    "the key format ignored": (', config.get("format"))', ")", "gptq-v2-int4/config", "GPTQ v1"),
    "g_idx ignored": ('t["g_idx"]', 'np.sort(t["g_idx"])', "gptq-v1-int4/act-order", "g_idx was ignored"),
    "groups from the shapes": ('t["g_idx"]', 'np.arange(len(t["g_idx"])) // -(-len(t["g_idx"]) // len(t["scales"]))', "gptq-v2-int4/ragged", "blocks of 1 x 80"),
    "zero points ignored": ("zeros[group].T", "(1 << bits - 1)", "gptq-v2-int8", "symmetric layer"),
    "one zero point wrong": (" + is_v1", ' + is_v1 + (stream(t["qzeros"], bits) == 200)', "gptq-v2-int8/zero-points", "elements differ"),
    "difference in int8": ("- zeros[group].T).astype(F32)", "- zeros[group].T).astype('i1').astype(F32)", "gptq-v1-int8", "elements differ"),
    "bytes sign-extended": ('stream(t["qweight"].T, bits)', 'stream(t["qweight"].T, bits).astype("i1")', "gptq-v2-int8", "sign-extended"),
    "fields from the top": ('stream(t["qweight"].T, bits)', 'stream(t["qweight"].T, bits).reshape(64, -1, 16)[..., ::-1].reshape(64, -1)', "gptq-v2-int2", "top of each word"),
    "field across words loses its top": ('stream(t["qweight"].T, bits)', '(stream(t["qweight"].T, bits) & np.where(np.arange(len(group)) % 32 == 10, 3, 7))', "gptq-v1-int3", "elements differ"),
    "AWQ not interleaved": ("[0, 4, 1, 5, 2, 6, 3, 7]", "np.arange(8)", "awq-int4", "GPTQ's nibble order"),
    "AWQ order inverted": ("[0, 4, 1, 5, 2, 6, 3, 7]", "[0, 2, 4, 6, 1, 3, 5, 7]", "awq-int4", "order inverted"),
    "AWQ zeros not interleaved": ('stream(t["qzeros"], 4)[:, order]', 'stream(t["qzeros"], 4)', "awq-int4", "in qzeros"),
    "AWQ zeros plus one": ("codes - zeros[rows]", "codes - zeros[rows] - 1", "awq-int4", "GPTQ v1"),
    "group size fixed": ('// config["group_size"]', "// 128", "awq-int4/block-sizes", "blocks of 1 x 128"),
    "two's complement": ('[..., : t["weight_shape"][-1]]', '[..., : t["weight_shape"][-1]] ^ 8', "ct-int4", "two's complement"),
    "padding kept": ('[..., : t["weight_shape"][-1]]', "", "ct-int4/channels", "padding was kept"),
    "always symmetric": ('if not weights["symmetric"]', "if False", "ct-int4/zero-points", "symmetric layer"),
    "bias subtracted": (AFFINE, AFFINE.replace("+", "-"), "mlx-affine-int4", "bias that is subtracted"),
    "bias ignored": (AFFINE, "product", "mlx-affine-int6", "no bias"),
    "scale signs lost": (AFFINE, AFFINE.replace("product +", "abs(product) +"), "mlx-affine-int8", "without their signs"),
    "F32 model through F16": (*then("out = out.astype('f2').astype(F32)"), "mlx-affine-int4/scale-types", "elements differ"),
    "undeclared BF16": (*then("out = out.astype(ml_dtypes.bfloat16).astype(F32)"), "nvfp4-ct", "declare outputs=['BF16']"),
    "BF16 by truncation": (*then("out = (np.ascontiguousarray(out).view('u4') >> 16).astype('u2').view(ml_dtypes.bfloat16)"), "awq-int4", "towards zero"),
    "one ULP at F32": (*then("out = np.nextafter(out, 0)"), "bnb-nf4", "less precise"),
    "three ULP in NVFP4": (*then("out = out * F32(1 + 2**-21)"), "nvfp4-modelopt", "less precise"),
    "partial block lost": (*then("out[:, out.shape[1] // 128 * 128 :] = 0"), "fp8-block-ct/ragged", "a lost tail"),
    "last odd element lost": (*then("out.reshape(-1)[out.size // 2 * 2 :] = 0"), "bnb-fp4/ragged", "elements differ"),
    "wrong past a tile": (*then("out[:, 2048:] = out[:, : max(out.shape[1] - 2048, 0)]"), "ct-int8/large", "elements differ"),
    "wrong on thin slices": (*then("out = out * (2 if len(out) == 8 else 1)"), "gptq-v1-int4/slices", "8:16 along axis 0"),
    "scales cached by shape": ("factor(scale), 32)", "KEPT.setdefault(scale.shape, factor(scale)), 32)", "mxfp4-ct/shapes", "the same shape again"),
    "result buffer reused": (*then("KEPT.setdefault(0, out)[...] = out", "out = KEPT[0]"), "awq-int4/twice", "result changed"),
    "input changed": (*then("tensors['qzeros'] += 1"), "gptq-v1-int4", "changed its input 'qzeros'"),
    "integers returned": (*then("out = out.astype('i4')"), "ct-int4", "not decoded floats"),
    "wrong past a kernel's threads": (*then("out[:, 2**14 :] = 0"), "nvfp4-ct/large", "elements differ"),
    "g_idx in a byte": ('t["g_idx"]', 't["g_idx"].astype("u1")', "gptq-v2-int4/large", "elements differ"),
    "partial nested block refused": ('t["weight.nested_absmax"][np.arange(len(absmax)) // 256]', 'np.repeat(t["weight.nested_absmax"], 256)', "bnb-nf4/double-quant", "raise tensorproof.Unsupported"),
    "other block sizes refused": (FLAT, "np.repeat(absmax, 64).reshape(flat.shape)", "bnb-nf4/block-sizes", "reshape"),
    "nested scales through F16": ("[absmax] * outer", "[absmax] * outer.astype('f2')", "bnb-nf4/double-quant", "elements differ"),
    "inverse scale multiplies": ('e4m3(t["weight"]) / fp8', 'e4m3(t["weight"]) * fp8', "gptqmodel-fp8/block", "DeepSeek's FP8, which multiplies"),
    "Mistral's scale divides": ('t["qscale_weight"], block', '1 / t["qscale_weight"].astype(F32), block', "mistral-fp8", "a division by the scale"),
    "Comfy's scale ignored": ('t.get("scale_weight", t.get("weight_scale"))', 't.get("weight_scale", np.ones(1))', "comfy-scaled-fp8", "without their scales"),
    "Comfy's input scale taken": ('t.get("scale_weight", t.get("weight_scale"))', 't.get("scale_input", t["scale_weight"])', "comfy-scaled-fp8/input-scale", "elements differ"),
    "fbgemm's scale ignored": ("codes * scale.reshape(-1, 1)", "codes", "fbgemm-fp8", "without their scales"),
    "FP4 experts high nibble first": (NIBBLES, "E2M1[stream(data.view('u1') << 4 | data.view('u1') >> 4, 4)]", "deepseek-v4-fp4", "the high nibble first"),
    "DeepSeek's exponents as scales": (E8M0, "byte.astype(F32)", "deepseek-v4-fp8", "read as linear"),
    "signed bytes as unsigned": ("steps = codes.astype(F32)", "steps = codes.view('u1').astype(F32)", "torchao-int8", "unsigned integers"),
    "byte zero points ignored": ("0 if zero is None", "0 if True", "quark-int8/zero-points", "no zero point"),
    "Quark not interleaved": ("[0, 4, 1, 5, 2, 6, 3, 7]", "np.arange(8)", "quark-uint4", "GPTQ's nibble order"),
    "AutoRound always v1": ('else "gptq_v2"', 'else "gptq"', "autoround-gptq-v2/int3", "GPTQ v1"),
    "one bit from the top": ('stream(t["weight"], config["bits"])', 'stream(t["weight"], 1).reshape(64, -1, 32)[..., ::-1].reshape(64, -1)', "mlx-affine-int1", "top of each word"),
    "MLX's global scale ignored": ('"global_scale" in t', "False", "mlx-nvfp4-global", "no global scale"),
    "MLX's largest value as the scale": (" / F32(2688)", "", "mlx-nvfp4-global", "no division by 2688"),
    "first expert's global scale": ('t["global_scale"][...,', 't["global_scale"].ravel()[:1][...,', "mlx-nvfp4-global/experts", "first global scale"),
    "SCB as the scale": (" / F32(127)", "", "bnb-int8", "no division by 127"),
    "SCB over 128": ("F32(127)", "F32(128)", "bnb-int8", "by 128, not 127"),
    "one global scale for both halves": ('halves = t["weight_global_scale"]', 'halves = t["weight_global_scale"][:, :1]', "ct-experts", "both of the projections"),
    "ModelOpt's experts left as stored": (*then("out = out.swapaxes(1, 2)"), "modelopt-experts", "it is transposed"),
    "a stack's blocks restart": (FLAT, "absmax[flat // 64 % (len(absmax) // 2)]", "bnb-experts", "elements differ"),
    "GGUF's scale ignored": ('rows * t["scale"].reshape(*rows.shape[:-2], 1, 1)', "rows", "gguf-scaled", "no global scale"),
    "partial group refused": ('    if algorithm == "FP8_PB_WO":', '    assert t["weight"].shape[1] % 32 == 0\n    if algorithm == "FP8_PB_WO":', "mxfp8-modelopt/partial-group", "raise tensorproof.Unsupported"),
    "ragged shapes refused": (BLOCKS, f"{BLOCKS} if not len(codes) % 128 else 1 / 0", "fp8-block/ragged", "ZeroDivisionError"),
}

BF16 = "ml_dtypes.bfloat16"
# The old text, the new, the declarations and the schemes.
SOUND_WAYS = {
    "BF16 results": (*then(f"out = out.astype({BF16})"), {}, "fp8-block nvfp4-ct mxfp8-ct bnb-nf4 ct-int4 mlx-affine-int4"),
    "F16 results": (*then("out = out.astype('f2')"), {}, "fp8-tensor-ct nvfp4-modelopt mxfp4-ct gptq-v1-int4"),
    "F64 results": (*then("out = out.astype('f8')"), {}, "awq-int4"),
    "declared BF16 as float32": (*then(f"out = out.astype({BF16}).astype(F32)"), {"outputs": ["BF16"]}, "nvfp4-ct"),
    "the model's dtype as float32": (*then("out = out.astype(tensors['scales'].dtype).astype(F32)"), {}, "gptq-v2-int4 mlx-affine-int8"),
    "reciprocal of an inverse scale": ('e4m3(t["weight"]) / fp8(np.ones_like(t["weight"]), scale,', 'fp8(t["weight"], 1 / scale,', {}, "gptqmodel-fp8"),
    "SCB times a reciprocal": ('t["SCB"][:, None] / F32(127)', '(t["SCB"][:, None] * F32(1 / 127))', {}, "bnb-int8"),
    "MLX's range last": ('* (t["global_scale"][..., None, None] / F32(2688)), width)', ', width) * t["global_scale"][..., None, None] / F32(2688)', {}, "mlx-nvfp4-global"),
    "BF16 results of later schemes": (*then(f"out = out.astype({BF16})"), {}, "gptqmodel-fp8 bnb-int8 mlx-nvfp4-global gguf-scaled quark-int8 ct-experts"),
    "no negative zero": (*then("out = out + F32(0)"), {}, "nvfp4-modelopt"),
    "scale rounded to BF16 first": (BLOCKS, f"codes.astype({BF16}) * spread(scale, codes.shape, *block).astype({BF16})", {}, "fp8-block fp8-block-ct"),
    "global scale last": (MODELOPT, 'nvfp4(t["weight"], e4m3(t["weight_scale"])) * t["weight_scale_2"]', {}, "nvfp4-modelopt"),
    "reciprocal global scale": ('/ t["weight_global_scale"])', ') * (1 / t["weight_global_scale"])', {}, "nvfp4-ct"),
    "fused multiply and add": ('.astype(F32), factor(t["scales"]), width)', '.astype("f8"), factor(t["scales"]), width)', {}, "mlx-affine-int4"),
    "nested scales in float64": ("[absmax] * outer", "[absmax].astype('f8') * outer", {}, "bnb-nf4"),
    "nested scales fused": ('t["weight.nested_quant_map"][absmax] * outer + F32(state["nested_offset"])', 'F32(t["weight.nested_quant_map"][absmax].astype("f8") * outer + F32(state["nested_offset"]))', {}, "bnb-fp4"),
    "zero point times scale": (GPTQ, 'stream(t["qweight"].T, bits).astype(F32) * (s := factor(t["scales"])[group].T) - zeros[group].T.astype(F32) * s', {}, "gptq-v1-int4"),
    "zero point times scale, fused": (GPTQ, 'stream(t["qweight"].T, bits) * (s := factor(t["scales"])[group].T) - zeros[group].T.astype(F32) * s', {}, "gptq-v2-int8"),
    "declared half arithmetic": (GPTQ, 'stream(t["qweight"].T, bits).astype("f2") * (s := t["scales"].astype("f2")[group].T) - zeros[group].T.astype("f2") * s', {"compute": "F16", "zero_point_form": True}, "gptq-v1-int4 gptq-v2-int8"),
}
# fmt: on


def test_the_sound_decoder_passes_every_case():
    found = judged(altered(), PACKED, Declares(schemes={case.scheme for case in PACKED}))
    assert {name: detail_of(it) for name, it in found.items() if it.outcome != "pass"} == {}


@pytest.mark.parametrize("name", FAULTS)
def test_fault_is_found_and_named(name):
    old, new, case, words = FAULTS[name]
    scheme = case.partition("/")[0]
    declares = Declares(schemes=[scheme] if scheme in EDITIONS[1] or "partial-group" in case else None)
    finding = judged(altered(old, new), [case], declares)[case]
    assert finding.outcome == ("refused-valid" if "refused" in name else "wrong-value"), detail_of(finding)
    assert words in detail_of(finding)


@pytest.mark.parametrize("name", SOUND_WAYS)
def test_sound_way_draws_no_alarm(name):
    old, new, declares, schemes = SOUND_WAYS[name]
    cases = [it for it in PACKED if it.scheme in schemes.split() and not it.id.endswith("/large")]
    found = judged(altered(old, new), cases, Declares(**declares))
    assert {case: detail_of(it) for case, it in found.items() if it.outcome != "pass"} == {}


def test_nvfp4_says_whether_it_was_exact():
    exact, inexact = (
        judged(altered(*change), ["nvfp4-modelopt"])["nvfp4-modelopt"]
        for change in ((), SOUND_WAYS["global scale last"][:2])
    )
    assert (exact.headline, exact.measurements) == ("", {})
    assert "not exact" in inexact.headline
    assert 0 < inexact.measurements["inexact_share"] < 0.5


@pytest.mark.parametrize(
    ("old", "new", "case", "words"),
    [
        ("byte == 255, np.nan", "byte == 255, np.inf", "mxfp4-ct/scale-255", "read as infinity"),
        (" + is_v1", " + is_v1 & (1 << bits) - 1", "gptq-v1-int4/zero-wrap", "wraps to 0"),
    ],
)
def test_disputed_readings_are_advisory_and_stay_out_of_other_cases(old, new, case, words):
    found = judged(altered(old, new), [it for it in PACKED if it.scheme == case.partition("/")[0]])
    assert {name: it for name, it in outcomes(found).items() if it != "pass"} == {case: "advisory"}
    assert words in found[case].cause.text


@pytest.mark.parametrize(
    ("refusal", "schemes", "expected"),
    [
        ("assert False", None, "unsupported unsupported unsupported"),
        ("assert False", ["gptq"], "refused-valid blocked blocked"),
        ("assert False", ["awq"], "unsupported unsupported unsupported"),
        ("assert not config['desc_act']", None, "pass pass refused-valid"),
        ("if config['desc_act']: raise Unsupported", None, "pass pass unsupported"),
        ("if config['desc_act']: raise Unsupported", ["GPTQ_v1"], "pass pass refused-valid"),
        ("assert out.shape[1] % 128 == 0", None, "pass refused-valid pass"),
        ("if out.shape[1] % 128: raise Unsupported", None, "pass unsupported pass"),
        ("if out.shape[1] % 128: raise Unsupported", ["gptq-v1-int4"], "pass refused-valid pass"),
    ],
)
def test_what_a_refusal_means(refusal, schemes, expected):
    cases = ["gptq-v1-int4", "gptq-v1-int4/ragged", "gptq-v1-int4/act-order"]
    found = judged(altered(*then(refusal)), cases, Declares(schemes=schemes))
    assert " ".join(outcomes(found).values()) == expected


@pytest.mark.parametrize(
    ("schemes", "words"), [(["awq-int5"], "Did you mean awq-int4"), ("awq", "collection")]
)
def test_unknown_declared_scheme(schemes, words):
    with pytest.raises(SetupError, match=words):
        judged(altered(), ["awq-int4"], Declares(schemes=schemes))


def test_unconfirmed_scheme_fails_only_if_declared():
    hook, case = altered(*then("out = -out")), "fp8-block-modelopt"
    found = [judged(hook, [case], Declares(schemes=schemes))[case].outcome for schemes in (None, [case])]
    assert found == ["advisory", "wrong-value"]


@pytest.mark.parametrize("scheme", EDITIONS[1])
def test_a_later_scheme_is_judged_but_not_forced(scheme):
    zeros, older = altered(*then("out = out * 0")), Declares(schemes=EDITIONS[0])
    found = [
        judged(zeros, [scheme], declares)[scheme] for declares in (older, Declares(schemes=[scheme]), None)
    ]
    assert [finding.outcome for finding in found] == ["unsupported", "wrong-value", "wrong-value"]


@pytest.mark.parametrize("name", ["inverse scale multiplies", "MLX's global scale ignored"])
def test_taking_a_scheme_for_an_older_one_is_advisory_unless_it_is_declared(name):
    old, new, case, _ = FAULTS[name]
    found = judged(altered(old, new), [it for it in PACKED if it.scheme == case.partition("/")[0]])
    assert (found[case].outcome, set(outcomes(found).values()) - {"pass"}) == ("advisory", {"advisory"})


def test_a_partial_group_may_be_refused_outright():
    hook, case = altered(*then("if out.shape[1] % 32: raise Unsupported")), "mxfp8-modelopt/partial-group"
    assert judged(hook, [case], Declares(schemes=["mxfp8"]))[case].outcome == "unsupported"


def test_fp8_scales_taken_at_face_value_fail_only_if_declared():
    hook, scheme = (
        altered("e4m3(weight), factor(scale)", "e4m3(weight), scale.astype(F32)"),
        "fp8-block-ue8m0",
    )
    cases = [f"{scheme}/{it}" for it in ("scale-types", "scale-255", "byte-scales")]
    found = [
        " ".join(outcomes(judged(hook, cases, Declares(schemes=it))).values()) for it in (None, [scheme])
    ]
    assert found == ["pass pass advisory", "pass pass wrong-value"]


def test_the_summary_lists_refused_variants(project):
    project.write(
        "mylib.py",
        "from tensorproof import Unsupported\n"
        + SOUND.replace(*then("if config['desc_act']: raise Unsupported")),
    )
    cases = [f"--case=packed.gptq-v1-int4{it}" for it in ("", "/act-order")]
    assert "refuses some variants: act-order" in project.judge("mylib", *cases).out


def test_slice_that_rounds_otherwise_is_advisory():
    hook = altered(*then("out = out if len(out) == 96 else np.nextafter(out, 0)"))
    finding = judged(hook, ["nvfp4-ct/slices"])["nvfp4-ct/slices"]
    assert (finding.outcome, "slice is rounded otherwise" in finding.headline) == ("advisory", True)


def test_saved_input_is_a_small_layer_that_shows_the_fault():
    hook = altered(*FAULTS["v1 as v2"][:2])
    saved = read_safetensors(memoryview(judged(hook, ["gptq-v1-int4"])["gptq-v1-int4"].input)).checkpoint
    tensors = {name.removeprefix("layer."): as_array(it) for name, it in saved.tensors.items()}
    expected, config = tensors.pop("expected"), json.loads(saved.metadata["config"])
    assert expected.shape == (32, 128)
    assert np.array_equal(reference.dequantize_packed(tensors, config), expected)
    assert not np.array_equal(hook(tensors, config), expected)


ON_DEVICE = """
import cupy
from tensorproof import Declares

DECLARES, on_host = Declares(arrays="cupy"), dequantize_packed

def dequantize_packed(tensors, config):
    return cupy.asarray(on_host({name: array.get() for name, array in tensors.items()}, config))
"""


def test_arrays_go_to_the_declared_device(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(STAND_IN)
    (tmp_path / "mylib.py").write_text(SOUND.replace(" + is_v1", "") + ON_DEVICE)
    chosen = [f"packed.{it}" for it in ("gptq-v1-int4", "gptq-v2-int4", "nvfp4-modelopt", "ct-int4")]
    found = findings(str(tmp_path / "mylib.py"), lambda case: True, cases=chosen)
    assert list(failures(found)) == chosen[:1], found
    assert {it.execution for it in found.values()} == {"emulated"}
