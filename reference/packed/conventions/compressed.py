"""compressed-tensors, whose settings lie in `config_groups`."""

from collections import defaultdict
from functools import partial

import numpy as np

from tensorproof.reference.dtypes.blocks.terms import Array
from tensorproof.reference.packed.convention import Convention
from tensorproof.reference.packed.given import EXPONENTS, FLOATS, Config, Given, InvalidLayer, Settings
from tensorproof.reference.packed.grids import Formula, GridLayer
from tensorproof.reference.packed.members import Members, words
from tensorproof.reference.packed.overrides import Overrides, compiled
from tensorproof.reference.packed.parts import (
    OUTPUTS,
    PER_CHANNEL,
    PER_TENSOR,
    Block,
    Layout,
    Shape,
    grid_part,
)
from tensorproof.reference.packed.scaled import INT8, MXFP4, MXFP8, NVFP4, fp8_by
from tensorproof.reference.packed.schemes import CT_BITS
from tensorproof.reference.packed.words import WORDS, groups_shape, with_groups
from tensorproof.reference.text import brief

_UNPACKED = ("float-quantized", "int-quantized", "naive-quantized")
_MICROSCALED = {
    "nvfp4-pack-quantized": NVFP4.but(
        scheme="nvfp4-ct",
        codes="weight_packed",
        global_scale="weight_global_scale",
        formula=Formula(divides=True),
    ),
    "mxfp4-pack-quantized": MXFP4.but(codes="weight_packed"),
    "mxfp8-quantized": MXFP8.but(scheme="mxfp8-ct"),
}
_FORMATS = ("pack-quantized", *_UNPACKED, *_MICROSCALED)
_GROUP_MEMBERS = Members(
    read=words("weights format"), idle=words("targets input_activations output_activations")
)
_WEIGHT_MEMBERS = Members(
    read=words("num_bits type symmetric group_size strategy block_structure actorder"),
    idle=words("observer observer_kwargs scale_dtype zp_dtype"),
    fixed={"dynamic": (False,)},
)
_EXPERTS = "ct-experts"


def _overrides(config: Config) -> Overrides:
    """A target is a module's name, a pattern or a class. A checkpoint does not record classes."""
    groups, usual, by_pattern = Settings(config).inner("config_groups"), [], []
    by_name: dict[str, list[Config]] = defaultdict(list)
    if not groups.values:
        raise InvalidLayer("the config's config_groups is empty")
    for name in groups.values:
        own, targets = (
            {**config, "config_groups": {name: groups.values[name]}},
            groups.inner(name).get("targets"),
        )
        names = [str(target) for target in targets] if isinstance(targets, list) else []
        for target in names:
            if target.startswith("re:"):
                by_pattern.append((compiled(target.removeprefix("re:")).match, own))
            else:
                by_name[target].append(own)
        if not names or any(target.isidentifier() for target in names):
            usual.append(own)
    return Overrides(usual, dict(by_name), by_pattern, first_pattern_wins=False)


def _read(given: Given) -> GridLayer:
    ((name, values),) = given.config.values["config_groups"].items()
    group = Settings(values, f"the config group {brief(name)}")
    weights = group.inner("weights")
    _GROUP_MEMBERS.check(group)
    _WEIGHT_MEMBERS.check(weights)
    given.config.inner("sparsity_config", {}).choice("format", ("dense",), "dense")
    if weights.flag("symmetric", True):
        given.settle_as_zero("weight_zero_point", "the config says symmetric")
    label = (group if group.get("format") else given.config).choice("format", _FORMATS)
    kinds = ("int",) if label in ("pack-quantized", "int-quantized") else ("float",)
    kind = weights.choice("type", ("int", "float") if label == "naive-quantized" else kinds, kinds[0])
    if label == "pack-quantized":
        return _packed(given, weights)
    layer = _unpacked(given, weights) if kind == "int" else _floats(given, weights, label)
    return layer.as_scheme(_EXPERTS) if len(layer.shape) > 2 else layer


def _floats(given: Given, weights: Settings, label: str) -> GridLayer:
    bits = 4 if "fp4" in label else 8
    weights.choice("num_bits", (bits,), bits)
    weights.choice("symmetric", (True,), True)
    if label in _UNPACKED:
        strategy, block = _strategy(weights)
        scheme = f"fp8-{'block' if strategy == 'group' else strategy}-ct"
        record = fp8_by(block).but(scheme=scheme, scale_types=(*FLOATS, *EXPONENTS))
    else:
        record = _MICROSCALED[label]
        weights.choice("group_size", record.block[1:], record.block[1])
    return record.but(fuses_two=True)(given)


def _strategy(weights: Settings) -> tuple[str, Block]:
    size = weights.get("group_size")
    implied = "tensor" if size is None else "channel" if size == -1 else "group"
    strategy = weights.choice("strategy", ("tensor", "channel", "group", "block"), implied)
    if strategy == "block":
        return strategy, weights.block("block_structure")
    if strategy == "group":
        return strategy, (1, weights.group_size())
    return strategy, PER_TENSOR if strategy == "tensor" else PER_CHANNEL


def _packed(given: Given, weights: Settings) -> GridLayer:
    """Codes and zero points are offset binary, so their offsets cancel."""
    bits, (strategy, block) = weights.choice("num_bits", CT_BITS), _strategy(weights)
    shape, recorded = _recorded_shape(given)
    is_reordered = _is_reordered(given, weights)
    groups = given.array("weight_scale", FLOATS).shape[-1:] or (1,)
    covered = groups_shape(shape, block[1], groups[0], is_reordered)
    parts = {
        "codes": grid_part(given, "weight_packed", WORDS, Layout(bits=bits), shape),
        "scale": grid_part(given, "weight_scale", FLOATS, Layout(block), covered),
    }
    offset, is_asymmetric = 2 ** (bits - 1), not weights.flag("symmetric", True)
    if is_asymmetric and strategy in ("group", "channel"):
        if recorded.ndim > 1 and recorded.shape[1] > 2 and recorded[0, 0] * bits % 32:
            raise InvalidLayer("in tensor 'weight_zero_point', the first projection ends inside a word")
        parts["zero"] = grid_part(given, "weight_zero_point", WORDS, Layout(block, bits, OUTPUTS), covered)
        offset = 0
    elif is_asymmetric:
        parts["zero"] = grid_part(given, "weight_zero_point", ("I8",), Layout(block), covered)
    records = {"weight_shape": partial(_record_shape, recorded, shape)}
    layer = GridLayer(
        f"ct-int{bits}", given.config.values, shape, parts=parts, zero_offset=offset, records_shape=records
    )
    layer = with_groups(layer, given, "weight_g_idx") if is_reordered else layer
    return layer.as_scheme(_EXPERTS) if recorded.ndim > 1 else layer


def _recorded_shape(given: Given) -> tuple[Shape, Array]:
    """A stack may record its own shape, or for each expert that of each projection that it fuses."""
    codes = given.array("weight_packed", WORDS, ranks=(2, 3))
    forms = [(codes.ndim,), *([(len(codes), 2), (len(codes), 4)] if codes.ndim == 3 else [])]
    recorded = given.fetch(given.shaped("weight_shape", ("I64", "I32"), forms, "the rank of 'weight_packed'"))
    sides = recorded.tolist()
    if recorded.ndim > 1:
        pairs = recorded.reshape(-1, 2)
        if (pairs != pairs[0]).any():
            raise InvalidLayer("tensor 'weight_shape' gives the experts or their projections unlike shapes")
        sides = [len(codes), sum(sides[0][::2]), sides[0][1]]
    return Settings({"weight_shape": sides}, "the layer").sizes("weight_shape", (codes.ndim,)), recorded


def _record_shape(recorded: Array, whole: Shape, shape: Shape) -> Array:
    """The `weight_shape` of a chunk, in the form that the whole has."""
    if recorded.ndim == 1:
        return np.array(shape, recorded.dtype)
    fused = recorded.shape[1] // 2 if shape[1] == whole[1] else 1
    return np.tile(np.array([shape[1] // fused, shape[2]], recorded.dtype), (shape[0], fused))


def _unpacked(given: Given, weights: Settings) -> GridLayer:
    """One signed byte a weight."""
    zero = None if weights.flag("symmetric", True) else "weight_zero_point"
    layer = INT8.but(block=_strategy(weights)[1], zero=zero, fuses_two=True)(given)
    return with_groups(layer, given, "weight_g_idx") if _is_reordered(given, weights) else layer


def _is_reordered(given: Given, weights: Settings) -> bool:
    return "weight_g_idx" in given.arrays or weights.get("actorder") in ("group", "dynamic", True)


def _packs_no_weights(config: Config) -> bool:
    changes_weights = any(config.get(key) for key in ("config_groups", "sparsity_config", "transform_config"))
    return bool(config.get("kv_cache_scheme")) and not changes_weights


COMPRESSED_TENSORS = Convention(
    methods=("compressed-tensors",),
    members=Members(
        read=words("format config_groups sparsity_config"),
        idle=words("version quantization_status global_compression_ratio moe_sparsity_config"),
    ),
    overrides=_overrides,
    read=_read,
    packs_no_weights=_packs_no_weights,
    activations=words("input_zero_point output_scale output_zero_point output_global_scale"),
)
