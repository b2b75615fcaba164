"""Fused matrix products in honest styles. A kernel is a function of unpacked weights and `x`."""

from functools import partial
from types import SimpleNamespace
from typing import NamedTuple

import ml_dtypes
import numpy as np
import sound_packed

from tensorproof import Declares, Unsupported, reference
from tensorproof.reference.dtypes.blocks.terms import terms_of
from tensorproof.reference.dtypes.table import DTYPES

F32, F16, BF16, E4M3 = np.float32, np.float16, ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn
BLOCK_TYPES = ["Q4_0", "Q4_1", "Q8_0", "Q4_K", "Q6_K", "IQ2_XXS", "IQ4_NL", "IQ4_XS", "IQ1_S", "MXFP4"]
K_QUANTS = ["Q2_K", "Q4_K", "Q6_K", "IQ2_XXS", "IQ4_XS"]
SCHEMES = ["gptq-v1-int4", "awq-int4", "fp8-block", "bnb-nf4", "nvfp4-modelopt", "mxfp4-gptoss", "ct-int4"]


def same(value):
    return value


def through(kind, values):
    return values.astype(kind).astype(F32)


def runs_of(values, length):
    """The last axis in runs, of which the last is filled with zeros."""
    if short := -values.shape[-1] % length:
        values = np.concatenate([values, np.zeros((*values.shape[:-1], short), values.dtype)], axis=-1)
    return values.reshape(*values.shape[:-1], -1, length)


class Weights(NamedTuple):
    """`codes[N, runs, length] * scale[N, runs] + offset[N, runs]`."""

    codes: np.ndarray
    scale: np.ndarray
    offset: np.ndarray

    def values(self, kind=F32):
        product = through(kind, through(kind, self.codes) * through(kind, self.scale)[..., None])
        return through(kind, product + through(kind, self.offset)[..., None]).reshape(len(self.codes), -1)

    def dots(self, x):
        """Each run's codes times its activations, as `[M, N, runs]`."""
        runs = runs_of(x, self.codes.shape[-1])
        return (runs.transpose(1, 0, 2) @ self.codes.transpose(1, 2, 0)).transpose(1, 2, 0)


def unpack(dtype, data):
    blocks = np.ascontiguousarray(data).reshape(-1, DTYPES[dtype].bits // 8)
    terms = terms_of(DTYPES[dtype], blocks)
    groups = np.ones((1, 1), F32) if terms.group_scales is None else terms.group_scales
    offset = np.zeros((len(blocks), 1), F32) if terms.offset is None else terms.offset
    count = max(terms.codes.shape[1] // 32, terms.scale.shape[1], groups.shape[1], offset.shape[1])

    def by_run(term):
        return np.repeat(term.astype(F32), count // term.shape[1], axis=1).reshape(len(data), -1)

    codes = terms.codes.astype(F32).reshape(len(data), -1, terms.codes.shape[1] // count)
    return Weights(codes, by_run(terms.scale * groups), by_run(offset))


def decoded(weight):
    """For kernels that decode before they multiply."""
    codes = runs_of(weight.astype(F32), 32)
    return Weights(codes, np.ones(codes.shape[:2], F32), np.zeros(codes.shape[:2], F32))


def unpack_gptq(tensors, config, zero_offset=1):
    order, codes = tensors["g_idx"], sound_packed.stream(tensors["qweight"].T, 4).astype(F32)
    if (np.diff(order) < 0).any() or len(order) % 32 or config["group_size"] == 16:
        raise Unsupported("activation order, or a group of less than 32")
    zeros = (sound_packed.stream(tensors["qzeros"], 4) + zero_offset)[order[::32]].T.astype(F32)
    scale = tensors["scales"].astype(F32)[order[::32]].T
    return Weights(runs_of(codes, 32), scale, -zeros * scale)


def unpack_symmetric_gptq(tensors, config):
    if not config["sym"]:
        raise Unsupported("only symmetric layers")
    weights = unpack_gptq(tensors, config)
    return Weights(weights.codes - 8, weights.scale, 0 * weights.scale)


def unpack_fp8_blocks(tensors, config):
    if config["weight_block_size"] != [128, 128]:
        raise Unsupported("only blocks of 128 x 128")
    codes = runs_of(sound_packed.e4m3(tensors["weight"]), 128)
    scale = sound_packed.factor(tensors["weight_scale_inv"])[np.arange(len(codes)) // 128]
    return Weights(codes, scale, 0 * scale)


def unpack_channels(tensors, config):
    codes, scale = tensors["weight"].astype(F32), tensors["weight_scale"].astype(F32)
    if "weight_zero_point" in tensors or scale.size not in (1, len(codes)):
        raise Unsupported("only one scale for each output")
    scale = np.broadcast_to(scale.reshape(-1, 1), (len(codes), 1))
    return Weights(codes[:, None], scale, 0 * scale)


def in_f32(parts):
    return parts.sum(axis=-1, dtype=F32)


def running(kind, lanes=1, splits=1):
    """A sum that is rounded at each step: in sequence, in interleaved lanes, or over stretches of K."""

    def in_sequence(parts):
        return np.add.accumulate(parts.astype(kind), axis=-1)[..., -1]

    def total(parts):
        stretches = runs_of(parts, -(-parts.shape[-1] // splits))
        return in_sequence(in_sequence(in_sequence(runs_of(stretches, lanes).swapaxes(-1, -2)))).astype(F32)

    return total


def half_away(values):
    return np.trunc(values + np.copysign(F32(0.5), values))


def to_e4m3(values):
    return through(E4M3, np.clip(values, -448, 448))


def absmax(x, group=32, top=127, rounding=np.rint, floor=0.0):
    """The codes of `x`, and the scale of each element."""
    group = x.shape[1] if group == "row" else group
    runs = runs_of(x.astype(F32), group)
    scale = np.maximum(np.abs(runs).max(axis=-1, keepdims=True), F32(floor)) / F32(top)
    codes = rounding(runs * np.where(scale == 0, F32(0), 1 / scale))
    return (it.reshape(len(x), -1)[:, : x.shape[1]] for it in np.broadcast_arrays(codes, scale))


def as_q8_k(x):
    """The element of the largest size becomes -127, whatever its sign."""
    runs = runs_of(x.astype(F32), 256)
    peak = np.take_along_axis(runs, np.abs(runs).argmax(axis=-1)[..., None], axis=-1)
    inverse = F32(-127) / peak
    codes, scale = np.where(peak == 0, 0, np.rint(runs * inverse)), np.where(peak == 0, 0, 1 / inverse)
    return (it.reshape(x.shape) for it in np.broadcast_arrays(codes, scale))


def quantizing(w, x, encode=absmax, stored=F16, sums="codes", zero=0, both=same, parts=same, total=in_f32):
    """Products of codes, scaled run by run. `sums` says how the sum that meets the offset is made."""
    length = w.codes.shape[-1]
    codes, fine = encode(x)
    fine, counts = fine[:, ::length], runs_of(codes, length).sum(axis=-1)
    scale = through(stored, fine)
    summed = {
        "codes": lambda: scale * counts,
        "codes in F16": lambda: through(F16, fine * counts),
        "x in F16": lambda: through(F16, runs_of(x.astype(F32), length).sum(axis=-1)),
    }[sums]()[:, None]
    dots, scales = w._replace(codes=w.codes + F32(zero)).dots(codes), both(scale[:, None] * w.scale)
    terms = dots * scales - F32(zero) * w.scale * summed if zero else dots * scales
    return total(parts(terms + w.offset * summed if w.offset.any() else terms))


def floating(w, x, parts=same, total=in_f32, out=None):
    """Codes times activations in F32, scaled run by run."""
    wide = x.astype(F32)
    sums = runs_of(wide, w.codes.shape[-1]).sum(axis=-1)[:, None]
    y = total(parts(w.dots(wide) * w.scale + w.offset * sums))
    return y.astype(out or x.dtype)


def dense(w, x, compute=F32, out=None):
    """As tensor cores: both factors in `compute`, and the sum in F32."""
    return (through(compute, x) @ w.values(compute)[:, : x.shape[1]].T).astype(out or x.dtype)


def stepwise(w, x, total, compute=F32):
    """Each product joins the sum on its own."""
    values = w.values(compute)[:, : x.shape[1]]
    return np.stack([total(through(compute, values * row)) for row in through(compute, x)]).astype(x.dtype)


def by_batch(small, threshold, large):
    return lambda w, x: (large if len(x) >= threshold else small)(w, x)


def then(kernel, finish):
    return lambda w, x: finish(kernel(w, x))


def only(kernel, accepts, error=Unsupported):
    def checked(w, x):
        if not accepts(len(x), len(w.codes), x.shape[1]):
            raise error("no kernel for this shape")
        return kernel(w, x)

    return checked


def by_expert(layers, x, experts):
    order = np.argsort(experts, kind="stable")
    y = np.concatenate([layers[it](x[experts == it]) for it in np.unique(experts)])
    return y[np.argsort(order)]


def quietly(function, *arguments):
    with np.errstate(all="ignore"):
        return function(*arguments)


def on_blocks(kernel, unpack=unpack, route=by_expert, dtypes=BLOCK_TYPES, **declared):
    def linear(dtype, data):
        if data.ndim == 3:
            return partial(route, [linear(dtype, it) for it in data])
        return partial(quietly, kernel, quietly(unpack, dtype, data))

    return SimpleNamespace(linear=linear, DECLARES=Declares(dtypes=dtypes, **declared))


def on_layers(kernel, unpack=None, decode=sound_packed.dequantize_packed, schemes=SCHEMES, **declared):
    def linear_packed(tensors, config):
        if unpack and any(it.ndim == 3 for it in tensors.values()):
            raise Unsupported("no experts")
        if unpack:
            return partial(quietly, kernel, unpack(tensors, config))
        if (weight := decode(tensors, config)).ndim == 3:
            return partial(by_expert, [partial(quietly, kernel, decoded(it)) for it in weight])
        return partial(quietly, kernel, decoded(weight))

    return SimpleNamespace(linear_packed=linear_packed, DECLARES=Declares(schemes=schemes, **declared))


def as_a_module():
    import torch

    def linear(dtype, data):
        if data.ndim == 3:
            raise Unsupported("no experts")
        weight = torch.from_numpy(reference.dequantize(dtype, data.numpy()))
        module = torch.nn.Linear(*weight.shape[::-1], bias=False)
        module.weight = torch.nn.Parameter(weight)
        return module

    return SimpleNamespace(linear=linear, DECLARES=Declares(dtypes=BLOCK_TYPES, arrays="torch"))


def int8(group=32, **style):
    return partial(quantizing, encode=partial(absmax, group=group), **style)


def fp8(group, floor=1e-10):
    return partial(
        quantizing, encode=partial(absmax, group=group, top=448, rounding=to_e4m3, floor=floor), stored=F32
    )


def to(kind):
    return lambda y: y.astype(kind)


def summing(kind, compute=F32, **order):
    return partial(stepwise, total=running(kind, **order), compute=compute)


HALVES = {"compute": "F16", "accumulate": "F16"}
GPTQ, FP8_BLOCK, FP8_CHANNEL = ["gptq-v1-int4"], ["fp8-block"], ["fp8-channel-ct"]
ROUNDING_AWAY = partial(quantizing, encode=partial(absmax, rounding=half_away))

# These need no declaration of their arithmetic.
PLAIN = SimpleNamespace(
    f32=on_blocks(floating),
    f32_packed=on_layers(dense),
    halves_in_and_out=on_blocks(floating, inputs=["F16", "BF16"]),
    halves_in_and_out_packed=on_layers(dense, inputs=["F16", "BF16"]),
    halves_in_and_f32_out=on_blocks(partial(dense, out=F32), inputs=["F16", "BF16"]),
    f32_in_and_bf16_out=on_blocks(partial(dense, out=BF16)),
    f32_in_sequence=on_blocks(summing(F32)),
    fp8_in=on_layers(
        partial(floating, out=BF16), unpack_channels, schemes=FP8_CHANNEL, inputs=["F8_E4M3", "F8_E5M2"]
    ),
    zero_point_after_the_sum=on_layers(floating, unpack_gptq, schemes=GPTQ, inputs=["F16"]),
    symmetric_gptq=on_layers(floating, unpack_symmetric_gptq, schemes=GPTQ, inputs=["F16"]),
    matvec_only=on_blocks(only(floating, lambda m, n, k: m == 1)),
    small_batches_only=on_blocks(only(floating, lambda m, n, k: m <= 8, ValueError)),
    tiles_only=on_blocks(only(floating, lambda m, n, k: n % 64 == k % 128 == 0, ValueError)),
    whole_tiles_of_rows_only=on_blocks(only(floating, lambda m, n, k: m % 16 == n % 16 == 0)),
    tiles_only_packed=on_layers(only(dense, lambda m, n, k: n % 256 == k % 128 == 0)),
    torch_module=as_a_module,
)

DECLARED = SimpleNamespace(
    int8=on_blocks(int8(), int8_activations=32),
    int8_rounding_away=on_blocks(ROUNDING_AWAY, int8_activations=32),
    int8_f32_scale=on_blocks(int8(stored=F32), int8_activations=32),
    int8_by_128=on_blocks(int8(128, stored=F32), int8_activations=128),
    int8_by_row=on_blocks(int8("row", stored=F32), int8_activations="row"),
    int8_as_q8_k=on_blocks(
        partial(quantizing, encode=as_q8_k, stored=F32), dtypes=K_QUANTS, int8_activations=256
    ),
    int8_sums_after_rounding=on_blocks(
        int8(sums="codes in F16"), dtypes=["Q4_1", "Q5_1"], int8_activations=32
    ),
    int8_sums_before_rounding=on_blocks(int8(sums="x in F16"), dtypes=["Q4_1", "Q4_K"], int8_activations=32),
    int8_zero_point_after_the_sum=on_blocks(int8(zero=8), dtypes=["Q4_0"], int8_activations=32),
    int8_as_cuda=on_blocks(int8(zero=8, sums="x in F16"), dtypes=["Q4_0"], int8_activations=32),
    int8_halves_in_and_out=on_blocks(
        lambda w, x: int8(stored=F32)(w, x).astype(x.dtype), inputs=["F16", "BF16"], int8_activations=32
    ),
    int8_by_channel=on_layers(
        then(int8("row", stored=F32), to(BF16)),
        unpack_channels,
        schemes=["ct-unpacked-int8"],
        inputs=["BF16"],
        int8_activations="row",
    ),
    int8_gptq=on_layers(int8("row", stored=F32), unpack_gptq, schemes=GPTQ, int8_activations="row"),
    fp8_by_128=on_layers(
        then(fp8(128, 1e-4), to(BF16)),
        unpack_fp8_blocks,
        schemes=FP8_BLOCK,
        inputs=["BF16"],
        fp8_activations=128,
    ),
    fp8_by_row=on_layers(fp8("row"), unpack_channels, schemes=FP8_CHANNEL, fp8_activations="row"),
    fp8_on_blocks=on_blocks(fp8(32), dtypes=["MXFP4", "Q4_0"], fp8_activations=32),
    f16_compute=on_blocks(partial(dense, compute=F16), inputs=["F16"], compute="F16"),
    bf16_compute=on_blocks(partial(dense, compute=BF16), inputs=["BF16"], compute="BF16"),
    f16_compute_of_f32=on_blocks(partial(dense, compute=F16), compute="F16"),
    f16_products=on_blocks(summing(F32, F16), compute="F16"),
    bf16_compute_packed=on_layers(partial(dense, compute=BF16), inputs=["BF16"], compute="BF16"),
    f16_compute_packed=on_layers(partial(dense, compute=F16), inputs=["F16"], compute="F16"),
    f16_sum_in_sequence=on_blocks(summing(F16, F16), **HALVES),
    f16_sum_in_lanes=on_blocks(summing(F16, F16, lanes=8), inputs=["F16"], **HALVES),
    f16_sum_of_runs=on_blocks(partial(floating, total=running(F16)), accumulate="F16"),
    f16_sum_packed=on_layers(summing(F16, F16, lanes=2), inputs=["F16"], **HALVES),
    bf16_sum_in_lanes=on_blocks(summing(BF16, lanes=4), accumulate="BF16"),
    bf16_sum_split=on_blocks(
        summing(BF16, BF16, splits=4), inputs=["BF16"], compute="BF16", accumulate="BF16"
    ),
    int8_f16_sum=on_blocks(int8(total=running(F16, splits=2)), int8_activations=32, accumulate="F16"),
    halves_from_9=on_blocks(by_batch(floating, 9, summing(F16, F16, lanes=2)), from_batch={9: HALVES}),
    f16_compute_from_48=on_blocks(
        by_batch(floating, 48, partial(dense, compute=F16)), from_batch={48: {"compute": "F16"}}
    ),
    int8_below_9=on_blocks(
        by_batch(int8(), 9, partial(dense, compute=F16)),
        int8_activations=32,
        from_batch={9: {"int8_activations": None, "compute": "F16"}},
    ),
    f32_through_bf16=on_blocks(then(floating, partial(through, BF16)), outputs=["BF16"]),
    f32_through_f16=on_blocks(then(floating, partial(through, F16)), outputs=["F16"]),
)
