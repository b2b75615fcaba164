"""Matrix products with one fault each: the subject, a case that must catch it, and the id of the cause."""

from functools import cache, partial
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import sound_packed
from numpy.lib.stride_tricks import as_strided
from sound_matmul import (
    BF16,
    F16,
    F32,
    FP8_BLOCK,
    FP8_CHANNEL,
    GPTQ,
    Weights,
    absmax,
    by_batch,
    by_expert,
    dense,
    floating,
    fp8,
    int8,
    on_blocks,
    on_layers,
    quantizing,
    running,
    runs_of,
    then,
    through,
    to_e4m3,
    unpack,
    unpack_channels,
    unpack_fp8_blocks,
    unpack_gptq,
)
from switch import edited

from tensorproof import Declares, reference


def q4_0(kernel=floating, dtypes=("Q4_0",), **more):
    return on_blocks(kernel, dtypes=dtypes, **more)


def with_int8(unpack=unpack, dtypes=("Q4_0",), **style):
    return q4_0(partial(quantizing, **style), dtypes, unpack=unpack, int8_activations=32)


def with_bf16(unpack=unpack, **style):
    return q4_0(partial(floating, **style), unpack=unpack, inputs=["BF16"])


def hook(linear, **declared):
    return SimpleNamespace(linear=linear, DECLARES=Declares(dtypes=["Q4_0"], **declared))


def packed(scheme, *edits, kernel=dense, **declared):
    """The sound decoder with its text changed, before a sound product."""
    load = cache(edited("sound_packed", *edits))
    return on_layers(
        kernel, decode=lambda *layer: load().dequantize_packed(*layer), schemes=[scheme], **declared
    )


def setting(index, value=0, when=lambda array: True):
    def change(array):
        if when(array):
            array[index(array) if callable(index) else index] = value
        return array

    return change


def on_bytes(change):
    def misread(dtype, data):
        change(blocks := data.reshape(-1, {"Q4_0": 18, "Q8_0": 34, "Q4_K": 144, "Q6_K": 210}[dtype]).copy())
        return unpack(dtype, blocks.reshape(data.shape))

    return misread


def on_terms(**changes):
    def misread(dtype, data):
        w = unpack(dtype, data)
        return w._replace(**{name: change(getattr(w, name).copy()) for name, change in changes.items()})

    return misread


def clear_bits(columns, mask):
    def clear(blocks):
        blocks[:, columns] &= 0xFF ^ mask

    return on_bytes(clear)


def one_nibble_a_row(dtype, data):
    data = data.copy()
    data[:, 7] &= 0xEF
    return unpack(dtype, data)


def neighbours_scale(scale):
    if scale.shape[1] > 1:
        scale[:, -2] = scale[:, -1]
    return scale


def cut(values, bits):
    return (values.astype(F32).view("u4") >> bits << bits).view(F32)


def on_activation_scales(change):
    def encode(x):
        codes, scale = absmax(x)
        return codes, change(scale)

    return encode


def unguarded(x):
    runs = runs_of(x, 32)
    scale = np.abs(runs).max(axis=-1, keepdims=True) / F32(127)
    return (it.reshape(x.shape) for it in np.broadcast_arrays(np.rint(runs / scale), scale))


def signed_maximum(x):
    runs = runs_of(x, 32)
    scale = np.maximum(runs.max(axis=-1, keepdims=True), F32(1e-10)) / F32(127)
    return (it.reshape(x.shape) for it in np.broadcast_arrays(np.rint(runs / scale).clip(-127, 127), scale))


def in_int16(w, x, width, narrow, zero=0):
    """Products of codes, which are summed `width` at a time in 16 bits."""
    codes, scale = absmax(x)
    runs = runs_of(codes, 32)
    unsigned = w.codes + F32(zero)
    dots = np.stack([narrow(runs_of(unsigned * row, width).sum(axis=-1)).sum(axis=-1) for row in runs])
    dots = dots.astype(F32) - F32(zero) * runs.sum(axis=-1)[:, None]
    return (dots * (through(F16, scale[:, None, ::32]) * w.scale)).sum(axis=-1)


def saturate(sums):
    return sums.clip(-32768, 32767)


def wrap(sums):
    return sums.astype(np.int32).astype(np.int16)


def sign_trick(w, x):
    """The weight's sign moves to the activation and the other way, and -(-128) is -128."""
    codes, scale = absmax(x)
    runs = runs_of(codes, 32)
    dots = [(np.where((w.codes == -128) & (row < 0), -w.codes, w.codes) * row).sum(axis=-1) for row in runs]
    return (np.stack(dots) * (through(F16, scale[:, None, ::32]) * w.scale)).sum(axis=-1)


def past_each_row(x, count):
    return as_strided(x, (len(x), x.shape[1] + count), x.strides)


def whole_tile_of_x(w, x):
    """The weights are padded with zeros, so what lies behind `x` seems not to matter."""
    wide = past_each_row(
        x if x.flags.c_contiguous else np.pad(x, ((0, 0), (0, 64)))[:, :-64], -x.shape[1] % 64
    )
    return wide @ runs_of(w.values(), 64).reshape(len(w.codes), -1).T


def whole_tile_of_weights(dtype, data):
    """`x` is padded with zeros, so what lies behind the weights seems not to matter."""
    weight = reference.dequantize(dtype, past_each_row(data, -data.shape[1] % 36).copy())
    return lambda x: runs_of(x, 64).reshape(len(x), -1) @ weight.T


def eight_at_a_time(tensors, config):
    codes, scale = tensors["weight"], tensors["weight_scale"].astype(F32).ravel()
    extra = -codes.shape[1] % 8
    weight = past_each_row(codes, extra).astype(F32)
    return lambda x: past_each_row(x, extra) @ weight.T * scale


def as_dense(x):
    return as_strided(x, strides=(x.shape[1] * x.itemsize, x.itemsize)) if min(x.strides) > 0 else x


def with_unit_step(x):
    return as_strided(x, strides=(x.strides[0], x.itemsize)) if min(x.strides) > 0 else x


def after(change):
    def kernel(w, x):
        y = floating(w, x)
        change(x)
        return y

    return kernel


def repacking_in_place(dtype, data):
    weight = reference.linear(dtype, data)
    data[..., 2::18] ^= 0x88
    return weight


def reusing_its_output(dtype, data):
    product, buffers = reference.linear(dtype, data), {}

    def call(x):
        y = product(x)
        buffers.setdefault(len(x), y)[...] = y
        return buffers[len(x)]

    return call


def caching_by_address(dtype, data):
    product, last = reference.linear(dtype, data), {}

    def call(x):
        if last.get("key") != (key := (x.ctypes.data, x.shape)):
            last.update(key=key, x=x.copy())
        return product(last["x"])

    return call


def keeping_one_layer(key):
    layers = {}

    def linear(dtype, data):
        layers[key(data)] = reference.linear(dtype, data)
        return lambda x: layers[key(data)](x)

    return linear


def unzeroed_workspace(dtype, data, least=0):
    product, workspaces = reference.linear(dtype, data), {}

    def call(x):
        y = product(x)
        if x.shape[1] >= least:
            y = workspaces[len(x)] = workspaces.get(len(x), 0) + y
        return y.copy()

    return call


def sized_by_the_first_call(dtype, data):
    product, sizes = reference.linear(dtype, data), []

    def call(x):
        sizes.append(len(x))
        return setting(np.s_[sizes[0] :])(product(x))

    return call


def left_sorted(layers, x, experts):
    return by_expert(layers, x, experts)[np.argsort(experts, kind="stable")]


def sorted_twice(layers, x, experts):
    return left_sorted(layers, x, experts)[np.argsort(experts, kind="stable")]


def with_capacity(layers, x, experts):
    y = by_expert(layers, x, experts)
    for expert in np.unique(experts):
        y[np.flatnonzero(experts == expert)[32:]] = 0
    return y


def empty_experts_shift(layers, x, experts):
    return by_expert(layers, x, np.unique(experts, return_inverse=True)[1])


def routing(change):
    return q4_0(route=lambda layers, x, experts: by_expert(layers, x, change(experts)))


def padded_expert_stride(dtype, data):
    if data.ndim == 3:
        count, height = data.shape[:2]
        rows = (np.arange(count)[:, None] * (height + -height % 8) + np.arange(height)) % (count * height)
        data = data.reshape(count * height, -1)[rows]
    return reference.linear(dtype, data)


def floor_grid(w, x):
    """A path for 1,024 outputs or more covers floor(K / 64) tiles."""
    return dense(w, setting(np.s_[:, x.shape[1] // 64 * 64 :])(x.copy()) if len(w.codes) >= 1024 else x)


def in_tf32(w, x):
    return cut(x, 13) @ cut(w.values(), 13).T


def flushed(scale):
    return scale * (np.abs(scale) >= 2**-14)


def raising(*_):
    raise RuntimeError("no kernel image is available")


def fp8_with(**encoding):
    encode = partial(absmax, **{"group": "row", "top": 448, "rounding": to_e4m3} | encoding)
    kernel = partial(quantizing, encode=encode, stored=F32)
    return on_layers(kernel, unpack_channels, schemes=FP8_CHANNEL, fp8_activations="row")


def first_scale_of_x(w, x):
    def encode(x):
        codes, scale = absmax(x, 128, 448, to_e4m3)
        return codes, np.broadcast_to(scale[:, :1], scale.shape)

    return quantizing(w, x, encode, F32)


def assuming_symmetry(tensors, config):
    w = unpack_gptq(tensors, config)
    return Weights(w.codes - 8, w.scale, 0 * w.scale)


def one_table_entry_off(tensors, config):
    table = tensors["weight.quant_map"].copy()
    table[12] = 0.4470
    return sound_packed.dequantize_packed(tensors | {"weight.quant_map": table}, config)


def tail(axis, tile):
    return setting(
        lambda y: (*[slice(None)] * axis, slice(y.shape[axis] // tile * tile, None)),
        when=lambda y: y.shape[axis] > tile,
    )


def clamp(y):
    return y.clip(-65504, 65504)


# Faults that are planted in both a kernel with int8 activations and one with BF16 in and out.
# fmt: off
_ON_BOTH = {
    "lowest_bit_of_a_nibble": ({"unpack": one_nibble_a_row}, "q4-0", None),
    "neighbours_scale": ({"unpack": on_terms(scale=neighbours_scale)}, "q4-0", None),
    "odd_block_dropped": ({"parts": setting(np.s_[..., -1], when=lambda it: it.shape[2] % 2)}, "q4-0/batches", "lost-tail"),
    "last_row_loses_a_block": ({"parts": setting(np.s_[-1, :, -1], when=lambda it: len(it) > 4 and len(it) % 4)}, "q4-0", "lost-tail"),
    "split_k_loses_a_part": ({"parts": setting(lambda it: np.s_[..., -(it.shape[2] // 8) :], when=lambda it: it.shape[2] >= 64)}, "q4-0/long", "lost-tail"),
    "f16_accumulator": ({"total": running(F16)}, "q4-0", "undeclared-arithmetic"),
    "bf16_accumulator": ({"total": running(BF16)}, "q4-0", "undeclared-arithmetic"),
}

OF_THE_TWO_KERNELS = {
    **{f"int8_{name}": (with_int8(**fault), *rest) for name, (fault, *rest) in _ON_BOTH.items()},
    **{f"bf16_{name}": (with_bf16(**fault), *rest) for name, (fault, *rest) in _ON_BOTH.items()},
    "int8_scale_cut_to_bf16": (with_int8(unpack=on_terms(scale=partial(cut, bits=16))), "q4-0", "undeclared-arithmetic"),
    "int8_scales_multiplied_in_f16": (with_int8(both=partial(through, F16)), "q4-0/small-scales", "outputs-zero"),
    "int8_scale_of_row_0": (with_int8(encode=on_activation_scales(lambda it: it[[0] * len(it)])), "q4-0", "first-row-scale"),
    "int8_activations_truncated": (with_int8(encode=partial(absmax, rounding=np.trunc)), "q4-0/rounding", "truncated-activations"),
    "bf16_output_truncated": (with_bf16(total=lambda parts: cut(parts.sum(axis=-1), 16)), "q4-0", "truncated-result"),
}

FAULTS = OF_THE_TWO_KERNELS | {
    "tail_of_m": (q4_0(then(floating, tail(0, 16))), "q4-0/batches", "outputs-zero"),
    "tail_of_n": (q4_0(then(floating, tail(1, 32))), "q4-0/outputs", "outputs-zero"),
    "tail_of_k": (q4_0(partial(floating, parts=tail(2, 8))), "q4-0/inputs", "lost-tail"),
    "tail_of_k_counted_twice": (q4_0(partial(floating, parts=lambda it: np.dstack([it, it[..., -4:-(it.shape[2] % 4)]]) if it.shape[2] > 4 else it)), "q4-0/inputs", "inputs-twice"),
    "corner_tile": (q4_0(then(floating, setting(np.s_[32:, 32:]))), "q4-0/batches", "outputs-zero"),
    "tall_floor_grid": (on_layers(floor_grid, schemes=["mlx-affine-int4"]), "mlx-affine-int4/tall", "lost-tail"),
    "tall_matvec_floor_grid": (on_layers(by_batch(floor_grid, 2, dense), schemes=["mlx-affine-int4"]), "mlx-affine-int4/tall", "lost-tail"),
    "tall_batched_floor_grid": (q4_0(by_batch(dense, 32, floor_grid)), "q4-0/tall", "lost-tail"),
    "long_batched_split_k": (q4_0(by_batch(floating, 16, partial(floating, parts=setting(np.s_[..., -1], when=lambda it: it.shape[2] >= 128)))), "q4-0/long", "lost-tail"),
    "nibbles_swapped_from_64_rows": (q4_0(by_batch(floating, 64, lambda w, x: floating(w._replace(codes=np.roll(w.codes, 16, -1)), x))), "q4-0/batches", "nibbles-exchanged"),
    "only_at_3_rows": (q4_0(then(floating, setting(2, when=lambda y: len(y) == 3))), "q4-0/batches", "outputs-zero"),
    "only_at_6_rows": (q4_0(then(floating, setting(5, when=lambda y: len(y) == 6))), "q4-0/batches", "outputs-zero"),
    "only_from_41_to_48_rows": (q4_0(then(floating, setting(np.s_[40:], when=lambda y: len(y) <= 48))), "q4-0/batches", "outputs-zero"),
    "matvec_loses_last_output": (q4_0(by_batch(then(floating, setting(np.s_[:, -1], when=lambda y: y.shape[1] % 2)), 2, floating)), "q4-0/outputs", "outputs-zero"),
    "clamp": (q4_0(then(floating, clamp)), "q4-0/large-sums", "clamped"),
    "clamp_from_32_rows": (q4_0(by_batch(floating, 32, then(floating, clamp))), "q4-0/large-sums", "clamped"),
    "clamp_from_512_rows": (q4_0(by_batch(floating, 512, then(floating, clamp))), "q4-0/large-sums", "clamped"),
    "overflow_from_128_rows": (q4_0(by_batch(floating, 128, then(floating, lambda y: np.where(np.abs(y) > 65504, y * np.inf, y)))), "q4-0/large-sums", "undeclared-arithmetic"),
    "split_k_in_f16": (q4_0(partial(floating, total=lambda it: through(F16, runs_of(it, 64).sum(axis=-1)).sum(axis=-1) if it.shape[2] > 64 else it.sum(axis=-1))), "q4-0/long", "undeclared-arithmetic"),
    "scale_applied_after_f16_dot": (q4_0(lambda w, x: (through(F16, w.dots(x.astype(F32))) * w.scale).sum(axis=-1).astype(F16), ["Q8_0"], inputs=["F16"]), "q8-0", "undeclared-arithmetic"),
    "int16_pairs_saturate": (q4_0(partial(in_int16, width=2, narrow=saturate, zero=128), ["Q8_0"], int8_activations=32), "q8-0", None),
    "int16_block_sum_wraps": (q4_0(partial(in_int16, width=32, narrow=wrap, zero=8), int8_activations=32), "q4-0/extremes", None),
    "minus_128_negated": (q4_0(sign_trick, ["Q8_0"], int8_activations=32), "q8-0", None),
    "subnormal_scales_flushed": (q4_0(unpack=on_terms(scale=flushed)), "q4-0/small-scales", "outputs-zero"),
    "bit_lost_in_every_block": (with_int8(unpack=clear_bits(7, 0x10)), "q4-0", "stuck-bit"),
    "scale_sign_lost": (q4_0(unpack=on_terms(scale=np.abs)), "q4-0", "scale-sign-ignored"),
    "zero_point_of_7": (q4_0(unpack=on_terms(codes=lambda it: it + 1)), "q4-0", "zero-point-one-low"),
    "nibbles_interleaved": (q4_0(unpack=on_terms(codes=lambda it: runs_of(it, 16).swapaxes(-1, -2).reshape(it.shape))), "q4-0", "nibble-distance"),
    "zero_group_gives_nan": (with_int8(encode=unguarded), "q4-0", "zero-activations"),
    "maximum_without_abs": (with_int8(encode=signed_maximum), "q4-0", None),
    "activation_of_128_wraps": (with_int8(encode=partial(absmax, top=128, rounding=lambda it: through(np.int8, np.rint(it).astype(int)))), "q4-0", None),
    "activations_rounded_down": (with_int8(encode=partial(absmax, rounding=np.floor)), "q4-0/rounding", "truncated-activations"),
    "activations_rounded_by_adding_a_half": (with_int8(encode=partial(absmax, rounding=lambda it: np.trunc(it + F32(0.5)))), "q4-0", None),
    "activation_scale_in_bf16": (with_int8(stored=BF16), "q4-0/one-hot", "undeclared-arithmetic"),
    "activation_scale_of_the_next_block": (with_int8(encode=on_activation_scales(lambda it: np.roll(it, -32, 1))), "q4-0", None),
    "reads_past_x": (q4_0(whole_tile_of_x), "q4-0/inputs", "overread"),
    "reads_past_the_weights": (hook(whole_tile_of_weights), "q4-0/inputs", "overread"),
    "reads_past_each_row": (SimpleNamespace(linear_packed=eight_at_a_time, DECLARES=Declares(schemes=FP8_CHANNEL)), "fp8-channel-ct/inputs", "overread"),
    "changes_x": (q4_0(after(setting((0, 0), 0.5))), "q4-0", None),
    "writes_past_x": (q4_0(after(lambda x: x.flags.c_contiguous and setting((-1, -1))(past_each_row(x, 1)))), "q4-0", None),
    "changes_the_weights": (hook(repacking_in_place), "q4-0", None),
    "row_stride_ignored": (q4_0(lambda w, x: floating(w, as_dense(x))), "q4-0/strided", "strides-ignored"),
    "column_stride_ignored": (q4_0(lambda w, x: floating(w, with_unit_step(x))), "q4-0/strided", "strides-ignored"),
    "output_reused": (hook(reusing_its_output), "q4-0/twice", None),
    "x_cached_by_address": (hook(caching_by_address), "q4-0", "stale-state"),
    "one_layer_for_all": (hook(keeping_one_layer(lambda data: None)), "q4-0/twice", "shared-state"),
    "one_layer_for_each_shape": (hook(keeping_one_layer(np.shape)), "q4-0/twice", "shared-state"),
    "workspace_not_zeroed": (hook(unzeroed_workspace), "q4-0", "stale-state"),
    "split_k_workspace_not_zeroed": (hook(partial(unzeroed_workspace, least=2048)), "q4-0/long", "stale-state"),
    "grid_of_the_first_call": (hook(sized_by_the_first_call), "q4-0", "stale-state"),
    "row_index_of_8_bits": (q4_0(lambda w, x: floating(w, x[np.arange(len(x)) % 256])), "q4-0/batches", "rows-mixed"),
    "output_index_of_8_bits": (q4_0(then(floating, lambda y: y[:, np.arange(y.shape[1]) % 256])), "q4-0/outputs", None),
    "block_index_of_8_bits": (q4_0(unpack=on_terms(scale=lambda it: it[:, np.arange(it.shape[1]) % 256])), "q4-0/long", None),
    "x_offset_of_16_bits": (q4_0(lambda w, x: floating(w, x.ravel()[np.arange(x.size) % 2**16].reshape(x.shape))), "q4-0/long", "rows-mixed"),
    "weight_offset_of_16_bits": (q4_0(unpack=lambda dtype, data: unpack(dtype, data.reshape(-1, 18)[np.arange(data.size // 18) % (2**16 // 18)].reshape(data.shape))), "q4-0/tall", None),
    "experts_left_sorted": (q4_0(route=left_sorted), "q4-0/experts", "rows-mixed"),
    "experts_sorted_twice": (q4_0(route=sorted_twice), "q4-0/experts", "rows-mixed"),
    "expert_of_row_0": (routing(lambda it: it[[0] * len(it)]), "q4-0/experts", "wrong-expert"),
    "expert_index_of_8_bits": (routing(lambda it: it % 256), "q4-0/experts", None),
    "expert_capacity": (q4_0(route=with_capacity), "q4-0/experts", "outputs-zero"),
    "idle_experts_not_counted": (q4_0(route=empty_experts_shift), "q4-0/experts", "wrong-expert"),
    "expert_stride_padded": (hook(padded_expert_stride), "q4-0/experts", None),
    "global_scale_of_expert_0": (packed("mlx-nvfp4-global", 't["global_scale"][..., None, None]', 't["global_scale"].ravel()[0]'), "mlx-nvfp4-global/experts", "scaled-result"),
    "block_scales_of_expert_0": (packed("mxfp4-gptoss", "factor(scales)[..., None]", "factor(scales)[:1, ..., None]"), "mxfp4-gptoss", None),
    "minimums_dropped": (q4_0(dtypes=["Q4_K"], unpack=on_terms(offset=np.zeros_like)), "q4-k", "offset-left-out"),
    "minimums_added": (with_int8(dtypes=["Q4_K"], unpack=on_terms(offset=np.negative)), "q4-k", "offset-negated"),
    "high_scale_bits_lost": (q4_0(dtypes=["Q4_K"], unpack=clear_bits(np.s_[4:8], 0xC0)), "q4-k", None),
    "high_minimum_bit_lost": (with_int8(dtypes=["Q4_K"], unpack=clear_bits(11, 0x80)), "q4-k", "stuck-bit"),
    "high_scale_bits_lost_under_f16_sums": (q4_0(partial(floating, total=running(F16)), ["Q4_K"], unpack=clear_bits(np.s_[4:8], 0x80), compute="F16", accumulate="F16"), "q4-k", None),
    "group_scale_sign_bit_lost": (q4_0(dtypes=["Q6_K"], unpack=clear_bits(np.s_[192:208], 0x80)), "q6-k", None),
    "lowest_bit_under_bf16_sums": (q4_0(partial(floating, total=running(BF16)), ["Q8_0"], unpack=clear_bits(7, 1), compute="BF16", accumulate="BF16", inputs=["BF16"]), "q8-0", None),
    "lowest_bit_under_bf16_products": (q4_0(partial(dense, compute=BF16), ["Q8_0"], unpack=clear_bits(7, 1), compute="BF16", inputs=["BF16"]), "q8-0", None),
    "int8_zero_off_by_one_under_bf16_products": (packed("gptq-v1-int8", " + is_v1", "", kernel=partial(dense, compute=BF16), compute="BF16", inputs=["BF16"]), "gptq-v1-int8", "zero-point-one-low"),
    "block_lost_under_every_allowance": (q4_0(int8(parts=setting(np.s_[..., 70:71]), total=running(BF16)), ["Q4_K"], compute="BF16", accumulate="BF16", int8_activations=32), "q4-k/long", "lost-inputs"),
    "gptq_zero_off_by_one": (packed("gptq-v1-int4", " + is_v1", ""), "gptq-v1-int4", "zero-point-one-low"),
    "gptq_g_idx_ignored": (packed("gptq-v1-int4", 't["g_idx"]', 'np.sort(t["g_idx"])'), "gptq-v1-int4/settings", "g-idx-ignored"),
    "gptq_zeros_ignored": (on_layers(floating, assuming_symmetry, schemes=GPTQ), "gptq-v1-int4", "taken-as-symmetric"),
    "awq_in_plain_order": (packed("awq-int4", "[0, 4, 1, 5, 2, 6, 3, 7]", "np.arange(8)"), "awq-int4", "awq-not-interleaved"),
    "awq_group_size_fixed": (packed("awq-int4", '// config["group_size"]', "// 128 % len(zeros)"), "awq-int4/settings", "block-size-fixed"),
    "mlx_group_size_fixed": (packed("mlx-affine-int4", "np.arange(shape[-1]) // width", "np.arange(shape[-1]) // 64 % grid.shape[-1]"), "mlx-affine-int4/settings", "block-size-fixed"),
    "fp8_blocks_from_the_shapes": (packed("fp8-block", "codes.shape, *block)", "codes.shape, *(-(-np.array(codes.shape[-2:]) // scale.shape[-2:])))"), "fp8-block/inputs", "block-size-from-shapes"),
    "fp8_ragged_block_takes_the_scale_before": (packed("fp8-block", "np.arange(shape[-1]) // width", "np.minimum(np.arange(shape[-1]) // width, max(shape[-1] // width - 1, 0))"), "fp8-block/inputs", None),
    "fp8_subnormal_codes_flushed": (packed("fp8-block", "data.view(ml_dtypes.float8_e4m3fn).astype(F32)", "(it := data.view(ml_dtypes.float8_e4m3fn).astype(F32)) * (abs(it) >= 2**-6)"), "fp8-block", "outputs-zero"),
    "fp8_read_as_fnuz": (packed("fp8-channel-ct", "float8_e4m3fn", "float8_e4m3fnuz"), "fp8-channel-ct/inputs", "fn-taken-as-fnuz"),
    "nvfp4_global_scale_multiplied": (packed("nvfp4-ct", '/ t["weight_global_scale"]', '* t["weight_global_scale"]'), "nvfp4-ct", "scaled-result"),
    "nf4_table_entry": (on_layers(dense, decode=one_table_entry_off, schemes=["bnb-nf4"]), "bnb-nf4", None),
    "nf4_nested_offset_lost": (packed("bnb-nf4", ' + F32(state["nested_offset"])', ""), "bnb-nf4/settings", "nested-offset-left-out"),
    "nf4_first_nested_scale": (packed("bnb-nf4", "np.arange(len(absmax)) // 256", "np.arange(len(absmax)) * 0"), "bnb-nf4/settings", None),
    "fp8_activations_truncated": (fp8_with(rounding=lambda it: to_e4m3(cut(it * F32(1 + 2**-20), 20))), "fp8-channel-ct/rounding", "truncated-activations"),
    "fp8_activations_overflow": (fp8_with(top=480, rounding=partial(through, ml_dtypes.float8_e4m3fn)), "fp8-channel-ct", None),
    "fp8_activations_as_e5m2": (fp8_with(rounding=partial(through, ml_dtypes.float8_e5m2)), "fp8-channel-ct/rounding", None),
    "fp8_first_activation_scale": (on_layers(first_scale_of_x, unpack_fp8_blocks, schemes=FP8_BLOCK, fp8_activations=128), "fp8-block", "first-group-scale"),
    "fp8_sum_of_14_bits": (on_layers(partial(fp8(128), total=lambda it: cut(it.sum(axis=-1), 10)), unpack_fp8_blocks, schemes=FP8_BLOCK, fp8_activations=128), "fp8-block", None),
    "tf32": (q4_0(in_tf32), "q4-0", "undeclared-arithmetic"),
    "bf16_x_through_f16": (q4_0(lambda w, x: floating(w, x.astype(F16), out=BF16), inputs=["BF16"]), "q4-0/large-sums", "undeclared-arithmetic"),
    "bf16_x_read_as_f16": (q4_0(lambda w, x: floating(w, x.view(F16), out=x.dtype), inputs=["F16", "BF16"]), "q4-0", None),
    "zeros": (q4_0(then(floating, np.zeros_like)), "q4-0", "outputs-zero"),
    "zeros_under_every_allowance": (q4_0(then(floating, np.zeros_like), ["Q6_K"], inputs=["BF16"], compute="BF16", accumulate="BF16", int8_activations="row"), "q6-k", "outputs-zero"),
    "returns_x": (q4_0(lambda w, x: x), "q4-0", None),
    "returns_none": (q4_0(lambda w, x: None), "q4-0", None),
    "returns_no_callable": (hook(reference.dequantize), "q4-0", None),
    "raises_when_prepared": (hook(raising), "q4-0", None),
    "raises_when_called": (q4_0(raising), "q4-0", None),
    "transposed": (q4_0(then(floating, np.transpose)), "q4-0", None),
    "transposed_in_memory": (q4_0(then(floating, lambda y: y.T.reshape(y.shape))), "q4-0", "from-batch"),
    "one_row_squeezed": (q4_0(then(floating, np.squeeze)), "q4-0", None),
}
# fmt: on
