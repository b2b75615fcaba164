"""AMD's Quark, where it writes a layout that others have too."""

from collections.abc import Mapping
from fnmatch import fnmatchcase
from functools import partial

from tensorproof.reference.packed.convention import Convention
from tensorproof.reference.packed.given import Config, Given, Settings, UnknownPacking
from tensorproof.reference.packed.layer import Layer
from tensorproof.reference.packed.members import Members, words
from tensorproof.reference.packed.overrides import Overrides, without
from tensorproof.reference.packed.parts import PER_CHANNEL, PER_TENSOR, Block
from tensorproof.reference.packed.scaled import INT8, MXFP4, fp8_by
from tensorproof.reference.packed.words import awq_layer
from tensorproof.reference.text import brief

_EXPORT_MEMBERS = Members(
    read=("pack_method",),
    idle=words("kv_cache_group min_kv_scale weight_merge_groups"),
    fixed={"weight_format": ("real_quantized",)},
)
# A quantized bias is not among them.
_LAYER_MEMBERS = Members(read=("weight",), idle=words("input_tensors output_tensors target_device"))
_WEIGHT_MEMBERS = Members(
    read=words("dtype qscheme ch_axis group_size block_size scale_format"),
    idle=words(
        "symmetric round_method scale_type scale_calculation_mode observer_cls"
        " enable_buffer_reuse max_input_numel"
    ),
    fixed={"is_dynamic": (False,), "is_scale_quant": (False,), "zero_point_type": ("int32",)},
)
# Ways to choose codes. Others, such as rotations, store a weight in another basis.
_ALGORITHMS = ("awq", "gptq", "gptaq", "qronos", "smooth", "autosmoothquant")


def _overrides(config: Config) -> Overrides:
    """A layer's own settings take the place of the global ones. A checkpoint does not record classes."""
    settings, usual = Settings(config), without(config, "layer_quant_config", "layer_type_quant_config")
    by_class = settings.inner("layer_type_quant_config", {}).values.values()
    patterns = [
        (partial(fnmatchcase, pat=glob), {**usual, "global_quant_config": own})
        for glob, own in settings.inner("layer_quant_config", {}).values.items()
    ]
    return Overrides(
        [usual, *({**usual, "global_quant_config": own} for own in by_class)], by_pattern=patterns
    )


def _read(given: Given) -> Layer:
    export, weight = given.config.inner("export", {}), _weight_settings(given.config)
    _EXPORT_MEMBERS.check(export)
    dtype = weight.choice("dtype", ("fp8_e4m3", "fp8_e5m2", "int8", "fp4", "uint4"))
    weight.choice("scale_format", ("e8m0",) if dtype == "fp4" else ("float32",), "float32")
    if dtype == "int8":
        record = INT8.but(
            block=_block(weight, "per_tensor", "per_channel"), zero="weight_zero_point", ranks=(2,)
        )
        return record(given).as_scheme("quark-int8")
    if dtype.startswith("fp8"):
        block = _block(weight, "per_tensor", "per_channel", "per_block")
        return fp8_by(block).but(whole_blocks=True, ranks=(2,))(given).as_scheme("quark-fp8")
    width = _block(weight, "per_group")[1]
    if dtype == "fp4":
        weight.choice("group_size", MXFP4.block[1:])
        return MXFP4.but(ranks=(2,))(given).as_scheme("quark-mxfp4")
    export.choice("pack_method", ("reorder",), "reorder")
    return awq_layer(given, width, ("weight", "weight_scale", "weight_zero_point")).as_scheme("quark-uint4")


def _weight_settings(config: Settings) -> Settings:
    algorithms = config.get("algo_config", [])
    for algorithm in algorithms if isinstance(algorithms, list) else [algorithms]:
        if (
            name := algorithm.get("name") if isinstance(algorithm, Mapping) else algorithm
        ) not in _ALGORITHMS:
            raise UnknownPacking(f"the config has {brief(name)} in algo_config, which may change the values")
    layer = config.inner("global_quant_config")
    _LAYER_MEMBERS.check(layer)
    weight = layer.inner("weight")
    _WEIGHT_MEMBERS.check(weight)
    return weight


def _block(weight: Settings, *choices: str) -> Block:
    granularity = weight.choice("qscheme", choices)
    if granularity == "per_tensor":
        return PER_TENSOR
    if granularity == "per_channel":
        weight.choice("ch_axis", (0, -2))
        return PER_CHANNEL
    if granularity == "per_group":
        weight.choice("ch_axis", (1, -1))
        return 1, weight.group_size()
    return weight.block("block_size")


QUARK = Convention(
    methods=("quark",),
    members=Members(
        read=words("global_quant_config export algo_config"),
        idle=words("kv_cache_quant_config kv_cache_post_rope softmax_quant_spec quant_mode version"),
    ),
    overrides=_overrides,
    read=_read,
    activations=words("input_zero_point output_scale output_zero_point"),
)
