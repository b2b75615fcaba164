"""torchao's tensors of one byte a weight, as it flattens them for safetensors."""

from tensorproof.reference.packed.convention import Convention
from tensorproof.reference.packed.given import Config, Given, Settings
from tensorproof.reference.packed.layer import Layer
from tensorproof.reference.packed.members import Members, words
from tensorproof.reference.packed.overrides import Overrides, compiled
from tensorproof.reference.packed.scaled import INT8, block_from_shapes, fp8_by

_CODES, _SCALE, _ZERO = "_weight_qdata", "_weight_scale", "_weight_zero_point"
# These are symmetric, so a zero point may be absent.
_INT8 = (
    "Int8WeightOnlyConfig",
    "Int8DynamicActivationInt8WeightConfig",
    "Int8StaticActivationInt8WeightConfig",
)
_INTX = ("IntxWeightOnlyConfig", "Int8DynamicActivationIntxWeightConfig")
_FLOAT8 = ("Float8WeightOnlyConfig", "Float8DynamicActivationFloat8WeightConfig")
_BY_MODULE = ("FqnToConfig", "ModuleFqnToConfig")
_DATA_MEMBERS = Members(
    # The tensors show the dtypes and the granularity.
    idle=words(
        "group_size granularity weight_granularity weight_dtype scale_dtype weight_scale_dtype mapping_type"
        " weight_mapping_type act_mapping_type weight_only_decode reduce_range act_quant_scale"
        " act_quant_zero_point activation_dtype mm_config activation_value_lb activation_value_ub"
        " kernel_preference alg_id intx_choose_qparams_algorithm set_inductor_config version"
    ),
    read=words("packing_format intx_packing_format"),
)


def _overrides(config: Config) -> Overrides:
    chosen = Settings(config).inner("quant_type").inner("default")
    if chosen.get("_type") not in _BY_MODULE:
        return Overrides([config])
    data = chosen.inner("_data")
    modules = data.inner("fqn_to_config" if data.get("fqn_to_config") else "module_fqn_to_config").values
    own = {key: {**config, "quant_type": {"default": value}} for key, value in modules.items() if value}
    if not own:
        raise data.refuse("fqn_to_config", "an object that gives some module a config")
    return Overrides(
        usual=[own.pop("_default")] if "_default" in own else [],
        by_name={
            key.removesuffix(".weight"): [value] for key, value in own.items() if not key.startswith("re:")
        },
        by_pattern=[
            (compiled(key.removeprefix("re:")).fullmatch, value)
            for key, value in own.items()
            if key.startswith("re:")
        ],
    )


def _read(given: Given) -> Layer:
    types = given.config.inner("quant_type")
    chosen = types.inner("default")
    Members(read=("default",)).check(types)
    Members(read=("_type", "_data"), idle=("_version",)).check(chosen)
    kind, data = chosen.choice("_type", (*_INT8, *_INTX, *_FLOAT8)), chosen.inner("_data", {})
    _DATA_MEMBERS.check(data)
    for key, plain in (("packing_format", "plain"), ("intx_packing_format", "unpacked_to_int8")):
        # An enum is saved as an object that holds its name.
        holder, member = (data.inner(key), "_data") if isinstance(data.get(key), dict) else (data, key)
        holder.choice(member, (plain,), plain)
    block = block_from_shapes(given, _CODES, _SCALE)
    if kind in _FLOAT8:
        scheme, record = "torchao-fp8", fp8_by(block)
    else:
        zero = _ZERO if kind in _INTX or _ZERO in given.arrays else None
        scheme, record = "torchao-int8", INT8.but(block=block, zero=zero)
    return record.but(codes=_CODES, scale=_SCALE, whole_blocks=True)(given).as_scheme(scheme)


TORCHAO = Convention(
    methods=("torchao",),
    members=Members(
        read=("quant_type",),
        idle=words("include_input_output_embeddings untie_embedding_weights quant_type_kwargs"),
    ),
    overrides=_overrides,
    read=_read,
    activations=words("_weight_act_quant_scale _weight_act_quant_zero_point"),
)
