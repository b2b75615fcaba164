"""GPTQ and AWQ, and AutoRound, which writes their layouts."""

from collections.abc import Mapping

import numpy as np

from tensorproof.reference.packed.convention import Convention
from tensorproof.reference.packed.given import Config, Given, InvalidLayer, Settings
from tensorproof.reference.packed.layer import Layer
from tensorproof.reference.packed.members import Members, words
from tensorproof.reference.packed.overrides import Overrides, compiled, without
from tensorproof.reference.packed.words import awq_layer, gptq_layer
from tensorproof.reference.text import brief

GPTQMODEL_IDLE = words("lm_head activation fallback foem gptaq hessian smooth smoother hyb_act")
# How the codes were chosen, and which kernels should run them. AutoRound writes its own into any format.
_IDLE = GPTQMODEL_IDLE | words(
    "sym static_groups act_group_aware damp_percent damp_auto_increment true_sequential mse tokenizer dataset"
    " model_seqlen block_name_to_quantize module_name_preceding_first_block modules_in_block_to_quantize"
    " batch_size pad_token_id max_input_length cache_block_outputs use_cuda_fp16 use_exllama disable_exllama"
    " disable_exllamav2 exllama_config model_name_or_path model_file_base_name do_fuse fuse_max_seq_len"
    " modules_to_fuse autoround_version amp train_bs enable_minmax_tuning enable_norm_bias_tuning"
    " enable_quanted_input use_quant_input gradient_accumulate_steps iters lr minmax_lr low_gpu_mem_usage"
    " nsamples n_samples seqlen scale_dtype quant_block_list to_quant_block_names model_free act_group_size"
    " act_sym act_dynamic act_data_type static_kv_dtype static_kv_granularity static_attention_dtype"
    " static_attention_granularity"
)
_FIXED = {
    "pack_dtype": ("int32", "torch.int32"),
    "is_marlin_format": (False,),
    "data_type": ("int",),
    # AutoRound packs otherwise if activations have 8 bits or fewer.
    "act_bits": (16, 32),
}
# By AutoRound's packing format: the version of GPTQ, or None for AWQ.
_AUTOROUND_FORMATS = {
    **dict.fromkeys(("auto", "auto_round:auto_gptq", "auto_round:gptq", "auto_round:gptq:exllamav2"), 1),
    **dict.fromkeys(("auto_round", "auto_round:gptqmodel", "auto_round:exllamav2"), 2),
    **dict.fromkeys(("auto_round:triton", "auto_round:tritonv2"), 2),
    **dict.fromkeys(("auto_round:auto_awq", "auto_round:awq", "auto_round:awq:gemm")),
}
# Eight zero points of 8.
_SYMMETRIC_WORD = 0x88888888


def dynamic_overrides(config: Config) -> Overrides:
    """GPTQModel's patterns. Those that begin with a minus name modules that stayed plain."""
    usual = without(config, "dynamic")
    patterns = [
        (compiled(pattern.removeprefix("+:")).match, {**usual, **own})
        for pattern, own in Settings(config).inner("dynamic", {}).values.items()
        if isinstance(own, Mapping) and not pattern.startswith("-")
    ]
    return Overrides([usual], by_pattern=patterns)


def _autoround_overrides(config: Config) -> Overrides:
    """A key is a module's name, or else a pattern."""
    usual, extra = without(config, "extra_config"), Settings(config).inner("extra_config", {})
    by_name, by_pattern = {}, []
    for key in extra.values:
        own = extra.inner(key, {})
        # So it lists the modules that stayed plain.
        if not own.values or own.get("bits") in (16, 32):
            continue
        if key.replace(".", "_").isidentifier():
            by_name[key] = [{**usual, **own.values}]
        else:
            by_pattern.append((compiled(key).search, {**usual, **own.values}))
    return Overrides([usual], by_name, by_pattern)


def _gptq(given: Given) -> Layer:
    """Only the config tells version 1 from version 2."""
    config = given.config
    keys = [key for key in ("checkpoint_format", "format") if config.get(key)]
    labels = {config.choice(key, ("gptq", "gptq_v2")) for key in keys}
    if len(labels) > 1:
        raise config.refuse(
            "format", f"the same as checkpoint_format, {brief(config.get('checkpoint_format'))}"
        )
    return gptq_layer(given, 2 if "gptq_v2" in labels else 1)


def _awq(given: Given) -> Layer:
    config = given.config
    for key in ("version", "format", "checkpoint_format"):
        config.choice(key, ("gemm",), "gemm")
    config.choice("bits", (4,), config.get("w_bit", 4))
    if str(config.get("backend")).lower() == "llm-awq":
        raise config.refuse("backend", "another, since that one packs otherwise")
    layer = awq_layer(given, config.group_size())
    # Under this config AutoRound and GPTQModel store zero points of 8, and Quark signed codes.
    word = np.uint32(_SYMMETRIC_WORD).view(given.arrays["qzeros"].dtype).item()
    if not config.flag("zero_point", True) and not given.holds_only("qzeros", word):
        raise InvalidLayer("the config has zero_point False, but tensor 'qzeros' is not 8 throughout")
    return layer


def _autoround(given: Given) -> Layer:
    """Before `packing_format`, `backend` held the layout. Beside it, that only chooses a kernel."""
    config = given.config
    key = "backend" if config.get("packing_format") is None else "packing_format"
    if version := _AUTOROUND_FORMATS[config.choice(key, _AUTOROUND_FORMATS, "auto")]:
        return gptq_layer(given, version).as_scheme(f"autoround-gptq-v{version}")
    config.choice("bits", (4,))
    return awq_layer(given, config.group_size()).as_scheme("autoround-awq")


GPTQ = Convention(
    methods=("gptq",),
    members=Members(
        read=words("bits group_size desc_act checkpoint_format format"),
        idle=_IDLE | {"backend"},
        fixed={**_FIXED, "method": ("gptq",)},
    ),
    overrides=dynamic_overrides,
    read=_gptq,
)
AWQ = Convention(
    methods=("awq",),
    members=Members(
        read=words("bits w_bit group_size version format checkpoint_format zero_point backend"),
        # Quark adds `export` and `pack_method`.
        idle=_IDLE | words("desc_act export"),
        fixed={**_FIXED, "method": ("awq",), "pack_method": ("reorder",)},
    ),
    overrides=dynamic_overrides,
    read=_awq,
)
AUTOROUND = Convention(
    methods=("auto-round", "intel/auto-round"),
    members=Members(read=words("bits group_size desc_act packing_format backend"), idle=_IDLE, fixed=_FIXED),
    overrides=_autoround_overrides,
    read=_autoround,
)
