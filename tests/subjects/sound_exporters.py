"""Plain exporters of packed layers, written from their layouts. They share no code with the reference."""

import json

import ml_dtypes
import numpy as np

from tensorproof import Declares, Unsupported

BF16, E4M3 = ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn
EPSILON = 1e-12
NF4 = np.float32([
    -1, -0.6961928009986877, -0.5250730514526367, -0.39491748809814453, -0.28444138169288635,
    -0.18477343022823334, -0.09105003625154495, 0, 0.07958029955625534, 0.16093020141124725,
    0.24611230194568634, 0.33791524171829224, 0.44070982933044434, 0.5626170039176941, 0.7229568362236023, 1,
])  # fmt: skip
SCHEMES = (
    "fp8-tensor fp8-tensor-ct fp8-channel-ct fp8-block fp8-block-ue8m0 fp8-block-ct nvfp4 mxfp4-ct mxfp8-ct "
    "bnb-nf4 gptq awq ct-int2 ct-int3 ct-int4 ct-int8 mlx-affine"
)
DECLARES = Declares(schemes=SCHEMES.split())


def over(values, scales):
    scales = scales.astype("f4")
    return np.where(scales == 0, 0, values / np.where(scales == 0, 1, scales))


def integers(ratios, low, high):
    return np.rint(ratios).clip(low, high).astype(int)


def each_tile(reduce, weight, tile):
    """One figure for each tile. Those at the edges may be partial."""
    rows, columns = (np.arange(0, size, step) for size, step in zip(weight.shape, tile, strict=True))
    return reduce.reduceat(reduce.reduceat(weight, columns, axis=1), rows, axis=0)


def peaks(weight, tile):
    return each_tile(np.maximum, np.abs(weight), tile)


def spread(grid, weight, tile):
    return grid.repeat(tile[0], axis=0).repeat(tile[1], axis=1)[: weight.shape[0], : weight.shape[1]]


def words(codes, bits):
    """Each row as a stream of fields, from the low bits of 32-bit words."""
    stream = np.unpackbits(codes.astype("u1")[..., None], axis=-1, count=bits, bitorder="little")
    stream = stream.reshape(len(codes), -1)
    stream = np.pad(stream, ((0, 0), (0, -stream.shape[1] % 32)))
    return np.ascontiguousarray(np.packbits(stream, axis=1, bitorder="little")).view("<i4")


def e4m3(ratios):
    return ratios.clip(-448, 448).astype(E4M3)


def e2m1(ratios):
    codes = ratios.clip(-6, 6).astype(ml_dtypes.float4_e2m1fn).view("u1")
    return codes[:, 0::2] | codes[:, 1::2] << 4


def fp8(weight, tile, name="weight_scale", is_ue8m0=False):
    scales = np.maximum(peaks(weight, tile), EPSILON) / 448
    if is_ue8m0:
        scales = np.exp2(np.ceil(np.log2(scales)))
    codes = e4m3(over(weight, spread(scales, weight, tile)))
    return {"weight": codes, name: scales.astype("f4")}


def nvfp4(weight):
    tile = (1, 16)
    overall = np.float32(max(np.abs(weight).max(), EPSILON) / 2688)
    scales = e4m3(peaks(weight, tile) / 6 / overall)
    return e2m1(over(weight, spread(scales.astype("f4") * overall, weight, tile))), scales, overall


def microscaled(weight, top):
    tile = (1, 32)
    peak = np.maximum(peaks(weight, tile), 2.0**-118)
    exponents = np.floor(np.log2(peak)) - np.floor(np.log2(top))
    return over(weight, spread(np.exp2(exponents), weight, tile)), (exponents + 127).astype("u1")


def nf4(weight, size=64):
    flat = weight.reshape(1, -1)
    absmax = peaks(flat, (1, size))
    ratios = over(flat, spread(absmax, flat, (1, size))).ravel()
    codes = np.searchsorted((NF4[1:] + NF4[:-1]) / 2, np.pad(ratios, (0, ratios.size % 2))).astype("u1")
    state = {"quant_type": "nf4", "blocksize": size, "dtype": "float32", "shape": weight.shape}
    return {
        "weight": (codes[0::2] << 4 | codes[1::2])[:, None],
        "weight.absmax": absmax.ravel().astype("f4"),
        "weight.quant_map": NF4,
        "weight.quant_state.bitsandbytes__nf4": np.frombuffer(json.dumps(state).encode(), "u1"),
    }


def with_zero_points(weight, bits, group, is_symmetric, scale_type, least_zero=0):
    """Unsigned codes, scales and zero points."""
    tile, top = (1, group if group > 0 else weight.shape[1]), 2**bits - 1
    low = np.minimum(each_tile(np.minimum, weight, tile), 0)
    high = np.maximum(each_tile(np.maximum, weight, tile), 0)
    spans = 2 * np.maximum(high, -low) if is_symmetric else high - low
    scales = (spans / top).astype(scale_type)
    zeros = (
        np.full(low.shape, 2 ** (bits - 1)) if is_symmetric else integers(over(-low, scales), least_zero, top)
    )
    offsets = spread(zeros, weight, tile)
    codes = integers(over(weight, spread(scales, weight, tile)), -offsets, top - offsets) + offsets
    return codes, scales, zeros


def gptq(weight, config):
    bits, group, is_v1 = config["bits"], config["group_size"], config["checkpoint_format"] == "gptq"
    codes, scales, zeros = with_zero_points(weight, bits, group, config["sym"], "f2", least_zero=is_v1)
    inputs = np.arange(weight.shape[1], dtype="i4")
    return {
        "qweight": words(codes, bits).T,
        "qzeros": words(zeros.T - is_v1, bits),
        "scales": scales.T,
        "g_idx": inputs // group if group > 0 else 0 * inputs,
    }


def awq(weight, config):
    codes, scales, zeros = with_zero_points(weight, 4, config["group_size"], False, "f2")
    order = np.arange(len(weight)).reshape(-1, 8)[:, [0, 2, 4, 6, 1, 3, 5, 7]].ravel()
    return {"qweight": words(codes[order].T, 4), "qzeros": words(zeros[order].T, 4), "scales": scales.T}


def ct_int(weight, settings):
    bits, is_symmetric = settings["num_bits"], settings["symmetric"]
    codes, scales, zeros = with_zero_points(
        weight, bits, settings.get("group_size") or -1, is_symmetric, "f4"
    )
    tensors = {
        "weight_packed": words(codes, bits),
        "weight_scale": scales,
        "weight_shape": np.array(weight.shape),
    }
    return tensors if is_symmetric else tensors | {"weight_zero_point": words(zeros.T, bits).T}


def mlx_affine(weight, config):
    tile, top = (1, config["group_size"]), 2 ** config["bits"] - 1
    biases = each_tile(np.minimum, weight, tile)
    scales = (each_tile(np.maximum, weight, tile) - biases) / top
    codes = integers(over(weight - spread(biases, weight, tile), spread(scales, weight, tile)), 0, top)
    return {
        "weight": words(codes, config["bits"]).view("<u4"),
        "scales": scales.astype("f4"),
        "biases": biases.astype("f4"),
    }


def compressed_tensors(weight, config):
    settings = config["config_groups"]["group_0"]["weights"]
    match config["format"], settings["strategy"]:
        case "float-quantized", "tensor":
            return fp8(weight, weight.shape)
        case "float-quantized", "channel":
            return fp8(weight, (1, weight.shape[1]))
        case "float-quantized", "block":
            return fp8(weight, settings["block_structure"])
        case "nvfp4-pack-quantized", _:
            codes, scales, overall = nvfp4(weight)
            return {
                "weight_packed": codes,
                "weight_scale": scales,
                "weight_global_scale": np.array([1 / overall]),
            }
        case "mxfp4-pack-quantized", _:
            ratios, scales = microscaled(weight, 6)
            return {"weight_packed": e2m1(ratios), "weight_scale": scales}
        case "mxfp8-quantized", _:
            ratios, scales = microscaled(weight, 448)
            return {"weight": e4m3(ratios), "weight_scale": scales}
    return ct_int(weight, settings)


def export(weight, config):
    match config.get("quant_method"):
        case "fp8" if "weight_block_size" in config:
            return fp8(weight, config["weight_block_size"], "weight_scale_inv", "scale_fmt" in config)
        case "fp8":
            return fp8(weight, weight.shape)
        case "modelopt":
            codes, scales, overall = nvfp4(weight)
            return {"weight": codes, "weight_scale": scales, "weight_scale_2": overall}
        case "bitsandbytes" if config["bnb_4bit_use_double_quant"]:
            raise Unsupported("double quantization")
        case "bitsandbytes":
            return nf4(weight)
    exporters = {"compressed-tensors": compressed_tensors, "gptq": gptq, "awq": awq, None: mlx_affine}
    return exporters[config.get("quant_method")](weight, config)


def quantize_packed(weight, config):
    weight = weight.astype("f4", copy=False)
    return export(weight, config)
