"""A decoder of packed layers that shares nothing with the reference. Faults are planted in its text."""

import json

import ml_dtypes
import numpy as np

F32 = np.float32
E2M1 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6], F32)


def stream(words, bits):
    """The fields along the last axis."""
    digits = np.unpackbits(np.ascontiguousarray(words).view(np.uint8), axis=-1, bitorder="little")
    digits = digits[..., : digits.shape[-1] // bits * bits].reshape(*words.shape[:-1], -1, bits)
    return sum(digits[..., k].astype(np.int32) << k for k in range(bits))


def e2m1(data):
    return E2M1[stream(data, 4)]


def e4m3(data):
    return data.view(ml_dtypes.float8_e4m3fn).astype(F32)


def factor(scale):
    if scale.itemsize > 1:
        return scale.astype(F32)
    byte = scale.view(np.uint8).astype(np.int32)
    return np.where(byte == 255, np.nan, np.ldexp(1.0, byte - 127)).astype(F32)


def spread(grid, shape, height, width):
    return grid[..., np.arange(shape[-2]) // height, :][..., np.arange(shape[-1]) // width]


def grouped(codes, scale, width):
    return codes * spread(scale, codes.shape, 1, width)


def fp8(weight, scale, block=None):
    codes, scale = e4m3(weight), factor(scale)
    if block is None and scale.ndim == 3:
        return codes * scale
    if block is None:
        return codes * scale.reshape(-1, 1)
    return codes * spread(scale, codes.shape, *block)


def nvfp4(codes, scale):
    return grouped(e2m1(codes), scale, 16)


def modelopt(t, config):
    algorithm = config["quant_algo"]
    if algorithm.endswith("NVFP4") and t["weight"].ndim == 3:
        t = t | {name: t[name].swapaxes(1, 2) for name in ("weight", "weight_scale")}
    if algorithm.endswith("NVFP4"):
        return nvfp4(t["weight"], e4m3(t["weight_scale"]) * t["weight_scale_2"])
    if algorithm == "FP8_PB_WO":
        return fp8(t["weight"], t["weight_scale"][:, 0, :, 0], (128, 128))
    return fp8(t["weight"], t["weight_scale"], (1, 32) if algorithm == "MXFP8" else None)


def deepseek(t, config):
    scale = t.get("weight_scale_inv", t.get("weight_scale", t.get("scale")))
    if config.get("weight_scale_semantics") == "inverse":
        return e4m3(t["weight"]) / fp8(np.ones_like(t["weight"]), scale, config.get("weight_block_size"))
    if t["weight"].dtype == np.int8:
        return grouped(e2m1(t["weight"]), factor(scale), 2 * 16)
    return fp8(t["weight"], scale, config.get("weight_block_size"))


def gptoss(t, config):
    blocks, scales = (t[name] for name in sorted(t))
    return (e2m1(blocks) * factor(scales)[..., None]).reshape(*scales.shape[:-1], -1)


def compressed(t, config):
    label, weights = config["format"], config["config_groups"]["group_0"]["weights"]
    scale, bits = t["weight_scale"], weights["num_bits"]
    if label == "float-quantized":
        return fp8(t["weight"], scale, weights.get("block_structure"))
    if label == "mxfp8-quantized":
        return fp8(t["weight"], scale, (1, 32))
    if label == "mxfp4-pack-quantized":
        return grouped(e2m1(t["weight_packed"]), factor(scale), 32)
    if label == "nvfp4-pack-quantized" and scale.ndim == 3:
        halves = t["weight_global_scale"]
        by_row = np.repeat(halves, scale.shape[1] // halves.shape[1], axis=1)
        return nvfp4(t["weight_packed"], e4m3(scale) / by_row[..., None])
    if label == "nvfp4-pack-quantized":
        return nvfp4(t["weight_packed"], e4m3(scale) / t["weight_global_scale"])
    if label == "int-quantized":
        codes, zero = t["weight"].astype(np.int32), t.get("weight_zero_point", np.zeros(scale.shape, np.int8))
    else:
        t = t | {"weight_shape": t["weight_shape"].ravel()}
        codes = stream(t["weight_packed"], bits)[..., : t["weight_shape"][-1]]
        zero = np.full(scale.shape, 1 << bits - 1)
        if not weights["symmetric"]:
            zero = stream(t["weight_zero_point"].swapaxes(-1, -2), bits).swapaxes(-1, -2)
    width = weights.get("group_size") or codes.shape[-1]
    return grouped((codes - spread(zero, codes.shape, 1, width)).astype(F32), factor(scale), width)


def bitsandbytes(t, config):
    if config.get("load_in_8bit"):
        return t["weight"] * t["SCB"][:, None] / F32(127)
    state = json.loads(bytes(next(t[name] for name in t if "quant_state" in name)))
    data, flat = t["weight"].view(np.uint8).ravel(), np.arange(np.prod(state["shape"]))
    codes = data[flat // 2] >> np.where(flat % 2, 0, 4) & 15
    absmax = t["weight.absmax"]
    if "nested_offset" in state:
        outer = t["weight.nested_absmax"][np.arange(len(absmax)) // 256]
        absmax = t["weight.nested_quant_map"][absmax] * outer + F32(state["nested_offset"])
    return (t["weight.quant_map"][codes] * absmax[flat // state["blocksize"]]).reshape(state["shape"])


def gptq(t, config):
    bits, group = config["bits"], t["g_idx"]
    is_v1 = config.get("checkpoint_format", config.get("format")) != "gptq_v2"
    zeros = stream(t["qzeros"], bits) + is_v1
    return (stream(t["qweight"].T, bits) - zeros[group].T).astype(F32) * factor(t["scales"])[group].T


def awq(t, config):
    order = (8 * np.arange(t["qweight"].shape[1])[:, None] + [0, 4, 1, 5, 2, 6, 3, 7]).ravel()
    codes, zeros = stream(t["qweight"], 4)[:, order], stream(t["qzeros"], 4)[:, order]
    rows = np.arange(len(codes)) // config["group_size"]
    return ((codes - zeros[rows]).astype(F32) * factor(t["scales"])[rows]).T


def mlx(t, config):
    mode, width = config.get("mode", "affine"), config["group_size"]
    if mode == "affine":
        product = grouped(stream(t["weight"], config["bits"]).astype(F32), factor(t["scales"]), width)
        return product + spread(factor(t["biases"]), product.shape, 1, width)
    codes = e4m3(t["weight"].view(np.uint8)) if mode == "mxfp8" else e2m1(t["weight"])
    if "global_scale" in t:
        return grouped(codes, e4m3(t["scales"]) * (t["global_scale"][..., None, None] / F32(2688)), width)
    return grouped(codes, e4m3(t["scales"]) if mode == "nvfp4" else factor(t["scales"]), width)


def even_blocks(codes, scale, zero=None):
    """Blocks that divide the weight, so that the shapes give their size."""
    scale = scale.reshape(-1, 1) if scale.ndim < 2 else scale
    times = [side // count for side, count in zip(codes.shape, scale.shape, strict=True)]
    steps = codes.astype(F32) - (
        0 if zero is None else spread(zero.reshape(scale.shape), codes.shape, *times)
    )
    return steps * spread(scale.astype(F32), codes.shape, *times)


def unnamed(t, config):
    if "qformat_weight" not in config:
        return mlx(t, config)
    block = (config["block_size_out"], config["block_size_in"]) if "block_size_in" in config else None
    return fp8(t["weight"], t["qscale_weight"], block)


def quark(t, config):
    weight = config["global_quant_config"]["weight"]
    if weight["dtype"] == "fp4":
        return grouped(e2m1(t["weight"]), factor(t["weight_scale"]), weight["group_size"])
    if weight["dtype"] == "uint4":
        return awq(
            {"qweight": t["weight"], "qzeros": t["weight_zero_point"], "scales": t["weight_scale"]}, weight
        )
    return even_blocks(t["weight"], t["weight_scale"], t.get("weight_zero_point"))


def autoround(t, config):
    if "awq" in config["packing_format"]:
        return awq(t, config)
    inputs, width = len(t["qweight"]) * 32 // config["bits"], config["group_size"]
    label = "gptq" if config["packing_format"].endswith("gptq") else "gptq_v2"
    return gptq(
        {"g_idx": np.arange(inputs) // (width if width > 0 else inputs)} | t, config | {"format": label}
    )


def gguf(t, config):
    blocks = t["weight"].reshape(*t["weight"].shape[:-1], -1, 36)
    pairs = blocks[..., 4:].reshape(*blocks.shape[:-1], 4, 8)
    values = E2M1[np.concatenate([pairs & 15, pairs >> 4], axis=-1)] * e4m3(blocks[..., :4].copy())[..., None]
    rows = values.reshape(*blocks.shape[:-2], -1)
    return rows * t["scale"].reshape(*rows.shape[:-2], 1, 1)


METHODS = {
    "fp8": deepseek,
    "mxfp8": deepseek,
    "mxfp4": gptoss,
    "modelopt": modelopt,
    "compressed-tensors": compressed,
    "bitsandbytes": bitsandbytes,
    "gptq": gptq,
    "awq": awq,
    "auto-round": autoround,
    "quark": quark,
    "fbgemm_fp8": deepseek,
    "torchao": lambda t, _: even_blocks(t["_weight_qdata"], t["_weight_scale"], t.get("_weight_zero_point")),
    "comfy": lambda t, _: even_blocks(t["weight"], t.get("scale_weight", t.get("weight_scale"))),
    "gguf": gguf,
    None: unnamed,
}


def dequantize_packed(tensors, config):
    with np.errstate(all="ignore"):
        out = METHODS[config.get("quant_method")](tensors, config)
        # Faults that change the result go here.
        return out  # noqa: RET504
